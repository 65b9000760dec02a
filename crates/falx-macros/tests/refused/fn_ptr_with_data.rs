fn main() {
    let scale = std::env::args().count();
    falx::FnPtr::<dyn Fn(usize) -> usize>::new(move |x| x * scale);
}
