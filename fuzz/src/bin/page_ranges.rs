//! A selection of pages, in a document that has 300.
#![no_main]

#[path = "../../../crates/sluicegate-docs/src/pages.rs"]
mod pages;

use pages::Pages;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(pages) = Pages::parse(Some(text), 300) else { return };
    let numbers = Vec::from_iter(pages.iter());
    assert!(
        numbers.is_sorted_by(|a, b| a < b) && numbers[0] >= 1 && numbers[numbers.len() - 1] <= 300
    );
    let mut rest = Pages::default();
    for &number in &numbers[numbers.len() / 2..] {
        rest.push(number);
    }
    assert_eq!(pages.starting_at(numbers[numbers.len() / 2]), rest);
    assert!(pages.named().len() <= 100);
    assert_eq!(Pages::parse(Some(&pages.to_string()), 300), Ok(pages));
});
