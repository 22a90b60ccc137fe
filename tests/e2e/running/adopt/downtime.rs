//! How long a tenant with a million files is down. `make bench-move` runs this.

use super::*;

const ROUNDS: usize = 3;

impl Tenant<'_> {
    /// The longest time, in seconds, in which its pod has noted no time while `action` ran.
    async fn downtime(&self, action: impl Future<Output = String>) -> f64 {
        let beats = || fs::read_to_string(self.folder.join("beats")).unwrap();
        let earlier = beats().lines().count();
        action.await;
        let at_the_end = beats().len();
        eventually_eq("another beat", true, async || beats().len() > at_the_end).await;
        let times: Vec<f64> =
            beats().lines().skip(earlier - 1).filter_map(|line| line.parse().ok()).collect();
        times.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max)
    }
}

#[tokio::test]
#[ignore = "a measurement: `make bench-move`"]
async fn with_a_million_files() {
    let (node, mut workload) = (&Node::shared().await, app());
    let beat = "trap exit TERM; while cut -d' ' -f1 /proc/uptime >>/data/beats; do sleep 0.1; done";
    workload["spec"]["replicas"] = 1.into();
    workload["spec"]["template"]["spec"]["containers"][0]["command"][2] = beat.into();
    let tenant = Tenant::start(node, "million", &workload).await;
    for number in 0..1000 {
        let inner = tenant.folder.join(number.to_string());
        fs::create_dir(&inner).unwrap();
        for number in 0..1000 {
            let file = inner.join(number.to_string());
            fs::write(&file, "").unwrap();
            chown(file, Some(999), Some(999)).unwrap();
        }
    }
    for _ in 0..ROUNDS {
        let restart = async {
            tenant.kubectl("rollout restart deployment/app").await;
            tenant.kubectl("rollout status deployment/app").await
        };
        println!("a plain restart: {:.1} s", tenant.downtime(restart).await);
        for mode in ["--mode=isolate", "--mode=contain"] {
            let seconds = tenant.downtime(async { tenant.adopt(&[mode]).await.success() }).await;
            let back = tenant.downtime(async { tenant.adopt(&["--undo"]).await.success() }).await;
            println!("adopt {mode}: {seconds:.1} s, and its undo: {back:.1} s");
        }
    }
}
