//! The address of a repository, as people paste it.

use pols_api::{EgressEntry, EgressPreset, host_name, text::quoted};
use url::Url;

use crate::{Error, Result};

const MAX_URL_BYTES: usize = 2000;

pub(super) struct Address {
    pub url: Url,
    pub host: String,
}

impl Address {
    /// An SSH address stands for the same repository over HTTPS, where the gateway can add a token.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let full =
            match (text.split_once("://"), text.split_once('@').and_then(|(_, rest)| rest.split_once(':'))) {
                (Some(_), _) => text.to_owned(),
                (None, Some((host, path))) => format!("ssh://{host}/{}", path.trim_start_matches('/')),
                (None, None) => format!("https://{text}"),
            };
        let mut url = Url::parse(&full).ok();
        if let Some(ssh) = url.take_if(|url| url.scheme() == "ssh") {
            url = Url::parse(&format!("https://{}{}", ssh.host_str().unwrap_or_default(), ssh.path())).ok();
        }
        if url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some()) {
            return Err(Error::invalid(
                "The repository's address has a user or a token in it, which would land in the sandbox. Leave that \
                 out, and put the token in the vault.",
            ));
        }
        let address = url.filter(|url| ["https", "http"].contains(&url.scheme())).and_then(|mut url| {
            url.set_query(None);
            url.set_fragment(None);
            Some(Self { host: host_name(url.host_str()?).filter(|host| host.contains('.'))?, url })
        });
        address.filter(|address| !address.name().is_empty() && text.len() <= MAX_URL_BYTES).ok_or_else(|| {
            Error::invalid(format!(
                "{} is not a repository's address. Give one such as https://github.com/rust-lang/log.",
                quoted(text)
            ))
        })
    }

    /// The folder that git would make for it.
    pub fn name(&self) -> &str {
        let path = self.url.path().trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
        path.rsplit('/').next().unwrap_or_default().trim_start_matches('.')
    }

    pub fn port(&self) -> u16 {
        self.url.port_or_known_default().unwrap_or_default()
    }

    /// What a network policy needs for it. A preset has the hosts of large files and archives too.
    pub fn egress_entries(&self) -> impl Iterator<Item = EgressEntry> {
        let preset = EgressPreset::listing(&self.host).map(EgressEntry::Preset);
        preset.into_iter().chain(self.host.parse())
    }

    /// Where git begins a clone.
    pub fn refs_url(&self) -> String {
        format!("{}/info/refs?service=git-upload-pack", self.url.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_way_to_write_an_address_names_the_same_repository() {
        for text in [
            "https://github.com/acme/shop.git",
            " https://GitHub.com/acme/shop.git?tab=readme#top\n",
            "github.com/acme/shop.git",
            "git@github.com:acme/shop.git",
            "ssh://git@github.com:22/acme/shop.git",
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!(
                (address.url.as_str(), address.name()),
                ("https://github.com/acme/shop.git", "shop"),
                "{text}"
            );
        }
    }

    #[test]
    fn what_is_no_repository_or_holds_a_token_is_refused_without_repeating_the_token() {
        for text in [
            "",
            ".",
            "/srv/shop",
            "../shop",
            "acme/shop",
            "file:///etc",
            "ext::sh -c id",
            "-uid",
            "https://github.com/",
        ] {
            assert!(
                Address::parse(text).is_err_and(|error| error.detail.contains("not a repository")),
                "{text}"
            );
        }
        for text in ["https://s3cret@github.com/acme/shop", "https://me:s3cret@github.com/acme/shop"] {
            let refusal = Address::parse(text).err().unwrap();
            assert!(refusal.detail.contains("vault") && !refusal.detail.contains("s3cret"), "{refusal}");
        }
    }
}
