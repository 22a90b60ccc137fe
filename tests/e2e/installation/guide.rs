//! `docs/guide.md`

use testbed::Page;

use crate::node::Node;

#[tokio::test]
async fn its_commands_print_what_it_shows() {
    let node = &Node::bare().await;
    let printed =
        Page::read("docs/guide.md", node.kubeconfig().shell(&[("IMAGE", "nsalloc")])).run_to_end().await;
    assert!(printed.contains("Permission denied") && printed.contains("passed   shared volumes"));
}
