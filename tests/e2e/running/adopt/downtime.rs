//! How long a tenant with a million files is down, and how long one that crashes is. `make bench-move` runs this.

use std::time::Instant;

use super::*;

const ROUNDS: usize = 3;

impl Tenant<'_> {
    fn write_a_million_files(&self) {
        for number in 0..1000 {
            let inner = self.folder.join(number.to_string());
            fs::create_dir(&inner).unwrap();
            for number in 0..1000 {
                let file = inner.join(number.to_string());
                fs::write(&file, "").unwrap();
                chown(file, Some(999), Some(999)).unwrap();
            }
        }
    }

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

async fn of_one_replica(node: &Node) {
    let mut workload = app();
    let beat = "trap exit TERM; while cut -d' ' -f1 /proc/uptime >>/data/beats; do sleep 0.1; done";
    workload["spec"]["replicas"] = 1.into();
    workload["spec"]["template"]["spec"]["containers"][0]["command"][2] = beat.into();
    let tenant = Tenant::start(node, "million", &workload).await;
    tenant.write_a_million_files();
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
    fs::remove_dir_all(&tenant.folder).unwrap();
    tenant.remove().await;
}

async fn of_two_replicas_that_roll(node: &Node) {
    let tenant = Tenant::start_serving(node, "rolling", &serving::web_server("true")).await;
    tenant.write_a_million_files();
    for flag in ["--mode=contain", "--undo"].repeat(ROUNDS) {
        let (moved, rounds, failures) = tenant.call_during(tenant.adopt(&[flag])).await;
        moved.success();
        println!("adopt {flag}, with two replicas: {} failed calls in {rounds} rounds", failures.len());
    }
    fs::remove_dir_all(&tenant.folder).unwrap();
    tenant.remove().await;
}

async fn of_a_crash(node: &Node) {
    let tenant = Tenant::start(node, "doomed", &app_that_breaks()).await;
    tenant.write_a_million_files();
    for _ in 0..ROUNDS {
        let running = tenant.start_adopt(&[]).until("Waiting").await;
        let crashed = Instant::now();
        let (status, said) = running.end().await;
        assert_eq!(status, Some(2), "{said}");
        println!("from the start of pods that crash to the end of the rollback: {:.0?}", crashed.elapsed());
        tenant.assert_is_as_it_began().await;
    }
}

#[tokio::test]
#[ignore = "a measurement: `make bench-move`"]
async fn with_a_million_files() {
    let node = &Node::shared().await;
    of_one_replica(node).await;
    of_two_replicas_that_roll(node).await;
    of_a_crash(node).await;
}
