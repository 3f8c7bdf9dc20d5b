//! A download with a bar that fits a phone's screen.

use anyhow::Result;

use crate::{
    config::Settings,
    front::terminal,
    net::{self, Download},
};

const BAR_CELLS: u64 = 16;

pub async fn download(settings: &Settings, wanted: &Download<'_>) -> Result<()> {
    let mut shown = None;
    let mut show = |done: u64, total: Option<u64>| {
        let percent = total.map(|total| (done.saturating_mul(100) / total.max(1)).min(100));
        let megabytes = |bytes| bytes as f64 / 1e6;
        // By percents and whole megabytes, since a slow link carries each redraw.
        if shown.replace((percent, done / 1_000_000)) != Some((percent, done / 1_000_000)) {
            terminal::progress(&match percent.zip(total) {
                Some((percent, total)) => {
                    let bar = "#".repeat((percent * BAR_CELLS / 100) as usize);
                    format!("[{bar:-<0$}] {percent:3}% of {1:.1} MB", BAR_CELLS as usize, megabytes(total))
                }
                None => format!("{:.0} MB", megabytes(done)),
            });
        }
    };
    let outcome = net::download(settings, wanted, &mut show).await;
    if shown.is_some() {
        terminal::progress("\n");
    }
    outcome
}
