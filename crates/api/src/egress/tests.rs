use proptest::prelude::*;

use super::*;

fn policy(text: &str) -> EgressPolicy {
    text.parse().unwrap()
}

/// From few labels, addresses and ports, so that entries and destinations often meet.
const NAME: &str = "(a|b|ab)(\\.(a|b|ab)){0,2}";

fn policies() -> impl Strategy<Value = EgressPolicy> {
    let entry = format!("(\\*|(\\*\\.)?{NAME}|1\\.0\\.0\\.([0-3]|[02]/31|0/30))(:[12])?");
    let list = proptest::string::string_regex(&format!("open|none|{entry}(,{entry}){{0,3}}")).unwrap();
    list.prop_map(|text| policy(&text))
}

proptest! {
    #[test]
    fn any_text_is_refused_or_survives_being_written_and_read(text in "[a-cN0-2.*:/@, -]{0,16}|\\PC{0,20}") {
        if let Ok(parsed) = text.parse::<EgressPolicy>() {
            prop_assert_eq!(policy(&parsed.to_string()), parsed);
        }
    }

    #[test]
    fn a_wildcard_matches_whole_labels_beneath_its_name(parent in NAME, name in NAME) {
        let (labels, parents): (Vec<_>, Vec<_>) = (name.split('.').collect(), parent.split('.').collect());
        let is_beneath = labels.len() > parents.len() && labels.ends_with(&parents);
        prop_assert_eq!(policy(&format!("*.{parent}")).allows(Some(&name), None, 1), is_beneath);
        prop_assert_eq!(policy(&parent).allows(Some(&name), None, 1), name == parent);
    }

    #[test]
    fn a_range_holds_exactly_the_addresses_from_its_first_to_its_last(seed: u32, prefix in 0..=32u32) {
        let size = 1i64 << (32 - prefix);
        let first = i64::from(seed) / size * size;
        let address = |number: i64| u32::try_from(number).ok().map(Ipv4Addr::from);
        let range = policy(&format!("{}/{prefix}", address(first).unwrap()));
        for (number, inside) in [(first - 1, false), (first, true), (first + size - 1, true), (first + size, false)] {
            prop_assert_eq!(range.allows(None, address(number), 1), inside);
        }
    }

    #[test]
    fn a_policy_within_a_ceiling_allows_nothing_that_the_ceiling_does_not(
        inner in policies(), ceiling in policies(), name in NAME, last in 0..5u8, port in 1..4u16,
    ) {
        prop_assert_eq!(inner.beyond(&inner), None);
        for (name, address) in [(Some(name.as_str()), None), (None, Some(Ipv4Addr::new(1, 0, 0, last)))] {
            if inner.allows(name, address, port) && !ceiling.allows(name, address, port) {
                prop_assert!(inner.beyond(&ceiling).is_some());
            }
        }
    }
}

#[test]
fn a_malformed_policy_is_refused_with_the_entry_that_is_wrong() {
    let cases = [
        ("https://b.test/x", "is a URL"),
        ("b.test:0", "port from 1"),
        ("b.test:https", "port from 1"),
        ("b.*.test", "first label"),
        ("b..test", "not a host name"),
        ("bücher.test", "xn--"),
        ("10.0.0.1/8", "first address"),
        ("10.0.0.0/33", "0 to 32"),
        ("10.0.0", "not an address"),
        ("2001:db8::1", "IPv6"),
        ("@nmp", "npm"),
        ("Open.", "whole policy"),
    ];
    for (entry, fault) in cases {
        let error = format!("a.test, {entry}, c.test").parse::<EgressPolicy>().unwrap_err();
        assert_eq!(error.entry, entry);
        assert!(error.fault.contains(fault), "{error}");
    }
    assert!(" , ".parse::<EgressPolicy>().is_err());
    let long: String = (0..=MAX_EGRESS_ENTRIES).map(|number| format!("h{number}.test,")).collect();
    assert_eq!(long.parse::<EgressPolicy>().unwrap_err().entry, "h256.test");
}

#[test]
fn a_port_narrows_only_its_own_entry() {
    let list = policy("A.test.:443 b.test");
    assert_eq!(list.to_string(), "a.test:443,b.test");
    assert!(list.allows(Some("a.test"), None, 443) && list.allows(Some("b.test"), None, 22));
    assert!(!list.allows(Some("a.test"), None, 22) && list.allows_name("a.test"));
}

#[test]
fn presets_hold_well_formed_hosts_and_count_against_a_ceiling_host_by_host() {
    for preset in EgressPreset::ALL {
        let spelled_out = policy(&preset.hosts().collect::<Vec<_>>().join(","));
        assert_eq!(policy(&format!("@{preset}")).beyond(&spelled_out), None);
    }
    assert_eq!(policy("@npm,@openai,a.test").beyond(&policy("@packages")).as_deref(), Some("@openai"));
    assert_eq!(policy("open").beyond(&policy("*:443")).as_deref(), Some("open"));
}

#[test]
fn a_host_where_anyone_can_store_data_is_in_its_own_preset_alone() {
    let holders = |name| {
        let holds = |preset: &&EgressPreset| policy(&format!("@{preset}")).allows_name(name);
        EgressPreset::ALL.iter().filter(holds).copied().collect::<Vec<_>>()
    };
    assert_eq!(holders("storage.googleapis.com"), [EgressPreset::Gcs]);
    assert_eq!(holders("github.com"), [EgressPreset::Github]);
    for bucket in ["s3.amazonaws.com", "any.s3.amazonaws.com", "any.r2.cloudflarestorage.com"] {
        assert_eq!(holders(bucket), []);
    }
}

#[test]
fn a_name_leads_to_the_narrowest_preset_that_allows_it() {
    assert_eq!(EgressPreset::listing("pypi.org"), Some(EgressPreset::Pypi));
    assert_eq!(EgressPreset::listing("release-assets.githubusercontent.com"), Some(EgressPreset::Github));
    assert_eq!(EgressPreset::listing("a.test"), None);
}
