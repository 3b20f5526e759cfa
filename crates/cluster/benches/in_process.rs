//! What one more cluster costs a process: `cargo bench -p coracle-cluster`. It reads memory from Linux's `/proc`.

use std::error::Error;
use std::time::Instant;

use coracle_cluster::Cluster;

const CLUSTERS: usize = 200;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // The first also pays for what all share.
    let mut clusters = vec![Cluster::builder().start().await?];
    clusters[0].advance(Default::default()).await?;
    let (mut times, before) = (Vec::new(), resident_mebibytes()?);
    while clusters.len() < CLUSTERS {
        let began = Instant::now();
        let cluster = Cluster::builder().start().await?;
        times.push(began.elapsed());
        cluster.advance(Default::default()).await?;
        clusters.push(cluster);
    }
    let after = resident_mebibytes()?;
    times.sort();
    println!("ready in {:.1?}, and 9 in 10 within {:.1?}", times[times.len() / 2], times[times.len() * 9 / 10]);
    println!("{:.2} MiB each, and {after:.0} MiB with {CLUSTERS} running", (after - before) / times.len() as f64);

    for cluster in &clusters {
        assert_eq!(cluster.client().await?.apiserver_version().await?.minor, "34");
    }
    Ok(())
}

fn resident_mebibytes() -> Result<f64, Box<dyn Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    Ok(size.ok_or("the kernel gives no resident size")?.parse::<f64>()? / 1024.0)
}
