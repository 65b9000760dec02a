//! The allocator's workloads, with the system's allocator.

#[path = "../churn.rs"]
mod churn;

fn main() {
    for name in std::env::args().skip(1) {
        assert!(churn::run(&name), "there is no workload `{name}`");
    }
}
