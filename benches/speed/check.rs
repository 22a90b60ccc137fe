//! `nsalloc check`, whose time must grow no faster than its input.

use testbed::large::{SHAPES, run};

pub fn by_size() {
    println!("check, with ten times the input");
    for (name, shape) in SHAPES {
        let [small, large] = [1, 10].map(|scale| run("check -f", "a.yaml", shape(scale)).seconds);
        println!("  {name}: {large:.2} s, {:.1} times the {small:.2} s of the small one", large / small);
    }
}
