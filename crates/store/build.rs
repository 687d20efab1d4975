fn main() {
    // `sqlx::migrate!` embeds the folder, but Cargo cannot see a file that is added to it.
    println!("cargo::rerun-if-changed=migrations");
}
