//! Finds credentials in text and replaces them: values that are known, and text that looks like one. No I/O.

mod masks;
mod patterns;
mod stream;
mod variables;

pub use masks::Masks;
pub use patterns::compile as compile_patterns;
pub use stream::MaskedStream;

/// A value to mask, and the name that is shown in its place.
#[derive(Clone)]
pub struct Credential {
    pub name: String,
    pub value: String,
}

impl Credential {
    /// The variables whose name or value looks like a credential.
    pub fn among<'a>(variables: impl IntoIterator<Item = (&'a String, &'a String)>) -> Vec<Self> {
        let credentials = variables.into_iter().flat_map(|(name, value)| {
            let parts = variables::secret_parts(name, value).into_iter();
            parts.map(|part| Self { name: name.clone(), value: part.to_owned() })
        });
        credentials.collect()
    }

    /// Whether a variable from the vault is plainly a setting, as many of an imported .env file are.
    pub fn is_plain_setting(&self) -> bool {
        variables::is_plain_setting(&self.name, &self.value)
    }
}
