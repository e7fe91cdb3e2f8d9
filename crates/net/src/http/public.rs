//! Tells the internet's addresses from those of this machine, its networks and its cloud.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// IANA's special-purpose ranges, and Azure's address for its platform.
const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 \
    169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 \
    198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16";

pub(crate) fn is_public(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        // NAT64 leads to the IPv4 address in the last 32 bits.
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        // Only 2000::/3 is given out.
        IpAddr::V6(address) if address.segments()[0] >> 13 != 1 => return false,
        address => address,
    };
    let mut ranges = SPECIAL.split(' ').map(|range| range.parse::<IpNet>().expect("it is a range"));
    !ranges.any(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_local_private_or_metadata_address_is_public() {
        let others = "0.0.0.0 127.0.0.1 127.9.9.9 10.1.2.3 172.31.0.1 192.168.1.1 169.254.169.254 \
            100.100.100.200 168.63.129.16 192.0.0.192 224.0.0.1 255.255.255.255 :: ::1 fe80::1 \
            fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::127.0.0.1 \
            64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1::1 2001::1";
        for text in others.split(' ') {
            assert!(!is_public(text.parse().unwrap()), "{text}");
        }
        for text in [
            "1.2.3.4",
            "172.32.0.1",
            "100.128.0.1",
            "2600::1",
            "::ffff:1.2.3.4",
            "64:ff9b::102:304",
        ] {
            assert!(is_public(text.parse().unwrap()), "{text}");
        }
    }
}
