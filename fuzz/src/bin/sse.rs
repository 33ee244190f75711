//! An event stream. Its first byte is the size of the pieces that the rest arrives in.
#![no_main]

use sluicegate_wire::sse::{Decoder, Event};

fn events(stream: &[u8], piece: usize) -> Vec<Event> {
    let (mut decoder, mut events) = (Decoder::new(usize::MAX), Vec::new());
    for piece in stream.chunks(piece) {
        decoder.feed(piece);
        events.extend(std::iter::from_fn(|| decoder.next_event().expect("there is no limit")));
    }
    events
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, stream @ ..] = input else { return };
    assert_eq!(events(stream, usize::from(*piece) + 1), events(stream, usize::MAX));
});
