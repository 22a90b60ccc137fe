//! Where the programs are. One that is missing fails the test; nothing is skipped.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/tools.sh");
    let output = Command::new(script).stderr(Stdio::inherit()).output().expect("scripts/tools.sh runs");
    assert!(output.status.success(), "scripts/tools.sh failed; set KUBEBUILDER_ASSETS instead");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
});

pub fn kubernetes(program: &str) -> PathBuf {
    let given = env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(program));
    given.filter(|path| path.is_file()).unwrap_or_else(|| INSTALLED.join(program))
}

/// `NSALLOC_BIN`, or else the one that cargo built beside this test or example.
pub fn nsalloc() -> PathBuf {
    let given = ["NSALLOC_BIN", "CARGO_BIN_EXE_nsalloc"].into_iter().find_map(env::var_os);
    given.map_or_else(|| env::current_exe().unwrap().parent().unwrap().with_file_name("nsalloc"), Into::into)
}

/// A file of the last release, which `scripts/last-release.sh` builds.
pub fn of_last_release(file: &str) -> PathBuf {
    Path::new(&env::var_os("NSALLOC_RELEASE").expect("NSALLOC_RELEASE is set, as by `make test-upgrade`"))
        .join(file)
}

/// The folders of nsalloc and kubectl, in the form of `PATH`.
pub fn search_path() -> OsString {
    let folder = |program| std::path::absolute(program).unwrap().parent().unwrap().to_owned();
    env::join_paths([nsalloc(), kubernetes("kubectl")].map(folder)).unwrap()
}
