//! The addresses that no policy opens by itself.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket},
};

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !matches!(
        address.octets(),
        [0 | 10 | 127 | 224..=255, ..]
            | [100, 64..=127, ..]
            | [169, 254, ..]
            | [172, 16..=31, ..]
            | [192, 168, ..]
            | [192, 0, 0, _]
            | [198, 18..=19, ..]
            // Azure's host agent, the one metadata service with a public address.
            | [168, 63, 129, 16]
    )
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 leads to the IPv4 address in the last bits.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] => {
            is_public_v4((u32::from(high) << 16 | u32::from(low)).into())
        }
        // Teredo and 6to4, which also hide one, and other protocols' own addresses.
        [0x2001, 0..=0x1ff, ..] | [0x2002, ..] => false,
        [first, ..] => matches!(first, 0x2000..=0x3fff),
    }
}

/// Whether the address is this host's right now. It asks the kernel, and sends nothing.
pub fn is_own(address: IpAddr) -> io::Result<bool> {
    // A host may let sockets bind any address, but it routes only from its own.
    let Err(error) = UdpSocket::bind((address, 0)).and_then(|socket| socket.connect((address, 9))) else {
        return Ok(true);
    };
    use rustix::io::Errno;
    match Errno::from_io_error(&error) {
        Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT | Errno::NETUNREACH | Errno::INVAL) => Ok(false),
        _ => Err(error),
    }
}

/// Whether the host has a route to the address. It asks the kernel, and sends nothing.
pub fn has_route(address: Ipv4Addr) -> bool {
    UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).and_then(|socket| socket.connect((address, 9))).is_ok()
}

#[cfg(test)]
mod tests {
    use pols_api::IpRange;
    use proptest::prelude::*;

    use super::*;

    const CLOSED: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
        172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/4 240.0.0.0/4";

    /// Any address, and as often one on or beside the edge of a closed range.
    fn addresses() -> impl Strategy<Value = Ipv4Addr> {
        let edges = CLOSED.split_whitespace().flat_map(|range| {
            let (first, prefix) = range.split_once('/').unwrap();
            let first = first.parse::<Ipv4Addr>().unwrap().to_bits();
            let next = first.wrapping_add(1 << (32 - prefix.parse::<u32>().unwrap()));
            [first.wrapping_sub(1), first, next.wrapping_sub(1), next]
        });
        prop_oneof![any::<u32>(), proptest::sample::select(edges.collect::<Vec<_>>())]
            .prop_map(Ipv4Addr::from)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn exactly_the_special_ipv4_ranges_are_closed(address in addresses()) {
            let holds = |range: &str| range.parse::<IpRange>().unwrap().contains(address.into());
            prop_assert_eq!(is_public(address.into()), !CLOSED.split_whitespace().any(holds));
        }

        #[test]
        fn no_ipv6_spelling_opens_a_closed_ipv4_address(address in addresses()) {
            let bits = u128::from(address.to_bits());
            let is_open = |bits: u128| is_public(Ipv6Addr::from(bits).into());
            for translated in [0xffff << 32 | bits, 0x64_ff9b << 96 | bits] {
                prop_assert_eq!(is_open(translated), is_public(address.into()));
            }
            for tunnelled in [bits, 0x2002 << 112 | bits << 80, 0x2001 << 112 | !bits & 0xffff_ffff] {
                prop_assert!(!is_open(tunnelled));
            }
        }
    }

    #[test]
    fn only_global_ipv6_addresses_are_public() {
        for closed in ["::", "::1", "fe80::1", "fd00:ec2::254", "fc00::1", "ff02::1", "64:ff9b:1::1"] {
            assert!(!is_public(closed.parse().unwrap()), "{closed}");
        }
        assert!(is_public("2001:db8::1".parse().unwrap()));
    }
}
