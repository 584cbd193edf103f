//! Saying why a node lacks the devices for a pod.

use std::fmt::Write;
use std::ops::Range;

use super::demand::ClaimRequests;
use super::stock::Stock;
use crate::cluster::PoolFault;

/// What the node has for each request that it cannot meet even alone, or else for all.
pub fn describe(demand: &ClaimRequests, stock: &Stock) -> String {
    let (mut short, mut all) = (Vec::new(), Vec::new());
    let is_needed = |it: &&Range<usize>| stock.waived.get(it.start) != Some(&true);
    for request in demand.requests.iter().filter(is_needed) {
        let choices = request.clone().map(|it| describe_choice(demand, stock, it));
        let (is_short, texts): (Vec<_>, Vec<_>) = choices.unzip();
        if !is_short.contains(&false) {
            short.extend_from_slice(&texts);
        }
        all.extend(texts);
    }
    if short.is_empty() {
        let all = all.join("; ");
        short.push(format!(
            "no set of devices meets all requests and constraints together: {all}"
        ));
    }
    short.extend(stock.pools.faults.iter().take(3).map(|(pool, fault)| match fault {
        PoolFault::Incomplete => format!("pool {pool} is left out, as some of its slices are missing"),
        PoolFault::Invalid => {
            format!("pool {pool} is ignored: its ResourceSlices repeat a name, or a device uses a counter that the pool does not define; check its DRA driver")
        }
    }));
    short.join("; ")
}

/// Also says whether the devices are too few.
fn describe_choice(demand: &ClaimRequests, stock: &Stock, index: usize) -> (bool, String) {
    let choice = &demand.choices[index];
    // Each device counts under the first thing that keeps it from the request.
    let mut counts = [0; 5];
    for (place, (offer, slice)) in stock.offers(index).iter().zip(stock.slices()).enumerate() {
        let blocked = stock.blocked_by_counters(place, offer.matching, &[]);
        let mut rest = offer.matching;
        let obstacles = [slice.taken, offer.tainted, offer.too_small, blocked];
        for (count, set) in (counts.iter_mut()).zip(obstacles.into_iter().chain([u128::MAX])) {
            *count += (rest & set).count_ones() as usize;
            rest &= !set;
        }
    }
    let ([taken, tainted, too_small, blocked, free], matching) =
        (counts, counts.iter().sum::<usize>());
    let amount = (choice.spec.count).map_or("all".to_owned(), |count| count.to_string());
    let asker = match &choice.resource {
        Some(resource) => format!("resource {resource}"),
        None => format!(
            "claim {}, request {}",
            demand.pending[choice.claim].name, choice.spec.name
        ),
    };
    let class = &choice.spec.class;
    let mut text = format!(
        "{asker} needs {amount} of class {class}, {free} of {matching} matching devices free"
    );
    let causes = [
        (tainted, "tainted"),
        (too_small, "without the capacity"),
        (blocked, "overlapping partitions in use"),
    ];
    for (count, cause) in causes.into_iter().filter(|(count, _)| *count > 0) {
        let _ = write!(text, ", {count} {cause}");
    }
    let usable = free + if choice.spec.admin_access { taken } else { 0 };
    (choice.spec.count.unwrap_or(matching.max(1)) > usable, text)
}
