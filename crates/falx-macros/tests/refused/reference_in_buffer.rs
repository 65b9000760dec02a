fn main() {
    falx::Buffer::from_vec(vec!["text"]);
}
