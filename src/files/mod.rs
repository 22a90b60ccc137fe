//! Walking and re-owning file trees, as root, where tenants control the tree.
//!
//! Invariant: nothing outside the tree is read or changed, even if the tree changes meanwhile. Every call names one
//! entry of a folder that is already open, follows no link, and is judged by what was opened and not by its name.

mod chown;
mod file_notes;
mod hard_links;
mod scan;
mod survey;
#[cfg(test)]
mod tests;
mod walk;

pub use chown::{FirstPass, change_top_folder, first_pass};
pub use file_notes::FileNotes;
pub use scan::scan;
pub use survey::survey;
pub use walk::{Gaps, Tree};
