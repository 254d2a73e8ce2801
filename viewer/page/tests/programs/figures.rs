//! Prints each line of its input, `size BYTES` or `span SECONDS`, as the command line would.

#[expect(dead_code)]
#[path = "../../../../tracker/analysis/src/figures.rs"]
mod figures;

fn main() {
    for line in std::io::stdin().lines() {
        let text = match line.unwrap().split_once(' ').unwrap() {
            ("size", bytes) => figures::size(bytes.parse().unwrap()),
            (_, seconds) => figures::span(seconds.parse().unwrap()),
        };
        println!("{text}");
    }
}
