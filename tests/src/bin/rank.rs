//! One rank of a conformance case.

fn main() {
    transom_tests::processes::rank_main();
}
