//! The time and memory that a process takes.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

/// The most memory that a process has had resident. Nothing once it has ended.
pub(crate) fn peak_mebibytes(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(peak.trim().parse::<f64>().ok()? / 1024.0)
}

pub(crate) fn cpu_time(process: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    // User and system time, in hundredths of a second.
    let ticks: u64 = stat.split(' ').skip(13).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    Duration::from_millis(ticks * 10)
}

/// A command that has run to its end, and was looked at every 5 ms.
pub struct Measured {
    pub code: i32,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mebibytes: f64,
    /// Standard output, or standard error if it ended with 2.
    pub output: String,
}

impl Measured {
    pub fn run(command: &mut Command) -> Self {
        let [out, err] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let began = Instant::now();
        let mut child = command.stdout(out.reopen().unwrap()).stderr(err.reopen().unwrap()).spawn().unwrap();
        let (mut peak, mut cpu_seconds) = (0.0, 0.0);
        while child.try_wait().unwrap().is_none() {
            peak = peak_mebibytes(child.id()).unwrap_or(peak);
            cpu_seconds = cpu_time(child.id()).as_secs_f64();
            std::thread::sleep(Duration::from_millis(5));
        }
        let (code, seconds) = (child.wait().unwrap().code().unwrap(), began.elapsed().as_secs_f64());
        let output = fs::read_to_string(if code == 2 { err } else { out }).unwrap();
        Self { code, seconds, cpu_seconds, peak_mebibytes: peak, output }
    }
}
