//! The workloads, with the system's allocator. `falx-residents` runs them with falx's.

fn main() {
    for name in std::env::args().skip(1) {
        assert!(falx_churn::run(&name), "there is no workload `{name}`");
    }
}
