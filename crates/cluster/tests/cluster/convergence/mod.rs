//! A whole cluster under seeded edits, deletions, node losses and restarts. `CORACLE_SEEDS=N` tries more seeds.

mod mischief;
mod outcome;
mod referee;

use std::time::Duration;

use coracle_clock::Clock;
use coracle_cluster::Cluster;
use jiff::Timestamp;

use self::mischief::Mischief;
use self::referee::Referee;

const STEPS: usize = 40;

/// Longer than any eviction, back-off or run of a Job here.
const TIME_TO_HEAL: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn whatever_happens_the_cluster_keeps_its_bounds_and_converges() {
    let seeds = std::env::var("CORACLE_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        play(seed).await;
    }
}

async fn play(seed: u64) {
    let (folder, clock) = (tempfile::tempdir().unwrap(), Clock::stopped_at(Timestamp::constant(1_700_000_000, 0)));
    let builder = Cluster::builder().nodes(0).data_dir(folder.path()).clock(clock.clone());
    let mut cluster = builder.clone().start().await.unwrap();
    let (mut random, mut mischief) = (fastrand::Rng::with_seed(seed), Mischief::new(!seed));
    let mut referee = Referee::new(cluster.registry());
    mischief.mend(cluster.registry()).await;

    for _ in 0..STEPS {
        for _ in 0..random.usize(1..=3) {
            mischief.strike(cluster.registry()).await;
        }
        if random.u8(..6) == 0 {
            // The controllers are in the middle of their work.
            for _ in 0..random.usize(..200) {
                tokio::task::yield_now().await;
            }
            println!("restart");
            let registry = cluster.registry().clone();
            cluster.shutdown().await;
            referee.review(&registry);
            cluster = builder.clone().start().await.unwrap();
        }
        let seconds = random.choice([0, 0, 1, 3, 10, 60, 400]).unwrap();
        println!("wait {seconds} s");
        clock.advance(Duration::from_secs(seconds)).await;
        referee.review(cluster.registry());
        referee.settled();
    }

    mischief.mend(cluster.registry()).await;
    clock.advance(TIME_TO_HEAL).await;
    referee.review(cluster.registry());
    referee.check_final_counts(cluster.registry());
    outcome::check(cluster.registry()).await;
}
