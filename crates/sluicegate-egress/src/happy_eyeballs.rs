//! Connects to whichever of a host's addresses answers first (RFC 8305).

use futures_util::stream::{FuturesUnordered, StreamExt};
use std::io;
use std::net::IpAddr;
use std::time::Duration;

/// The head start that each address gets over the next.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: usize = 16;

/// Starts the next attempt when one fails, or when the last has had its head start.
pub(crate) async fn race<T, F: Future<Output = io::Result<T>>>(
    addresses: Vec<IpAddr>,
    connect: impl Fn(IpAddr) -> F,
) -> io::Result<T> {
    let mut attempts = FuturesUnordered::new();
    let mut failure = io::ErrorKind::NotFound.into();
    for address in alternate_families(addresses).into_iter().take(MAX_ATTEMPTS) {
        attempts.push(connect(address));
        match tokio::time::timeout(ATTEMPT_DELAY, attempts.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) | Err(_) => {}
        }
    }
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Keeps the resolver's first choice first. A family that is dead then hides none of the other.
fn alternate_families(addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    let prefers_v6 = addresses.first().is_some_and(IpAddr::is_ipv6);
    let (preferred, others): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|address| address.is_ipv6() == prefers_v6);
    let (mut ordered, mut others) = (Vec::new(), others.into_iter());
    for address in preferred {
        ordered.push(address);
        ordered.extend(others.next());
    }
    ordered.extend(others);
    ordered
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{Ipv4Addr, Ipv6Addr};
    use tokio::time::Instant;

    /// How long it takes to reach the one IPv4 address that follows 20 bad IPv6 ones.
    async fn time_to_connect(are_refused: bool) -> Duration {
        let mut addresses = vec![IpAddr::from(Ipv6Addr::LOCALHOST); 20];
        addresses.push(Ipv4Addr::LOCALHOST.into());
        let connect = async |address: IpAddr| match address {
            IpAddr::V4(_) => Ok(()),
            IpAddr::V6(_) if are_refused => Err(io::ErrorKind::ConnectionRefused.into()),
            IpAddr::V6(_) => std::future::pending().await,
        };
        let start = Instant::now();
        race(addresses, connect).await.expect("the IPv4 address answers");
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_dead_family_costs_one_head_start_and_a_refusal_costs_nothing() {
        assert_eq!(time_to_connect(false).await, ATTEMPT_DELAY);
        assert_eq!(time_to_connect(true).await, Duration::ZERO);
    }
}
