//! The names that a watcher may not open or list, because credentials are kept under them. The guest
//! applies them to every step of a path, and also withholds what a mode closes to others.

/// The home's own entries, where programs keep their logins.
pub(crate) const IN_HOME: &[&str] = &[".*"];

/// `*` stands for any text, and case is ignored.
#[rustfmt::skip]
pub(crate) const AT_ANY_DEPTH: &[&str] = &[
    // A remote's URL can hold a token, and the history whatever was once committed.
    "*.git", ".git-credentials", ".gitconfig", ".hg", ".jj", ".svn",
    ".env*", "*.env", ".dev.vars*", ".secrets*", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml",
    ".npmrc", ".yarnrc*", ".netrc", "_netrc", ".pypirc", "pip.conf", ".pgpass", ".my.cnf", ".htpasswd",
    ".ssh", ".gnupg", ".aws", ".azure", ".docker", ".dockercfg", ".kube", "kubeconfig", ".vault-token",
    ".terraform", ".terraformrc", "*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json",
    ".claude", ".claude.json", ".codex", ".mcp.json", ".credentials*", "credentials.json", "credentials.toml",
    "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa", "*.jks", "*.key", "*.keystore", "*.p12", "*.pem", "*.pfx",
    ".*_history",
    // An upload that has not got its name yet.
    ".pols-upload-*",
];
