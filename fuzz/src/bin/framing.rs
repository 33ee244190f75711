//! A stdio stream. Its first byte is the size of the pieces that the rest arrives in.
#![no_main]

use sluicegate_wire::framing::Framer;

const LIMIT: usize = 200;

/// The messages that are within the limit, with `None` for each refusal.
fn frames(stream: &[u8], piece: usize) -> Vec<Option<Vec<u8>>> {
    let (mut framer, mut frames) = (Framer::new(LIMIT), Vec::new());
    for piece in stream.chunks(piece).chain([&[][..]]) {
        framer.feed(piece);
        frames.extend(
            std::iter::from_fn(|| framer.next_message()).map(|frame| Some(frame.ok()?.to_vec())),
        );
    }
    assert!(frames.iter().flatten().all(|frame| frame.len() <= LIMIT));
    frames
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, stream @ ..] = input else { return };
    assert_eq!(frames(stream, usize::from(*piece) + 1), frames(stream, usize::MAX));
});
