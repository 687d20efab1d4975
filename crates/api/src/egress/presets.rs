wire_enum! {
    /// A named set of hosts, written `@NAME` in a policy.
    pub enum EgressPreset {
        Packages,
        Apt,
        Npm,
        Pypi,
        Cargo,
        Go,
        Maven,
        Rubygems,
        Containers,
        Github,
        Gitlab,
        Huggingface,
        Models,
        Anthropic,
        Openai,
        Gemini,
        Mistral,
        Openrouter,
    }
}

impl EgressPreset {
    /// Host names and wildcards, each allowed on every port.
    pub fn hosts(self) -> impl Iterator<Item = &'static str> {
        let parts: &[Self] = match self {
            Self::Packages => {
                &[Self::Apt, Self::Npm, Self::Pypi, Self::Cargo, Self::Go, Self::Maven, Self::Rubygems]
            }
            Self::Models => &[Self::Anthropic, Self::Openai, Self::Gemini, Self::Mistral, Self::Openrouter],
            _ => &[],
        };
        parts.iter().copied().chain([self]).flat_map(|preset| preset.own_hosts().split_whitespace())
    }

    fn own_hosts(self) -> &'static str {
        match self {
            Self::Packages | Self::Models => "",
            Self::Apt => {
                "deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com \
                 security.ubuntu.com ports.ubuntu.com"
            }
            Self::Npm => "registry.npmjs.org registry.yarnpkg.com nodejs.org",
            Self::Pypi => "pypi.org files.pythonhosted.org",
            Self::Cargo => "crates.io index.crates.io static.crates.io static.rust-lang.org",
            Self::Go => "proxy.golang.org sum.golang.org",
            Self::Maven => {
                "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org \
                 services.gradle.org"
            }
            Self::Rubygems => "rubygems.org index.rubygems.org",
            Self::Containers => {
                "docker.io *.docker.io production.cloudflare.docker.com production.cloudfront.docker.com \
                 ghcr.io pkg-containers.githubusercontent.com quay.io *.quay.io"
            }
            Self::Github => "github.com *.github.com *.githubusercontent.com",
            Self::Gitlab => "gitlab.com *.gitlab.com",
            Self::Huggingface => "huggingface.co *.huggingface.co *.hf.co",
            Self::Anthropic => "api.anthropic.com",
            Self::Openai => "api.openai.com",
            Self::Gemini => "generativelanguage.googleapis.com",
            Self::Mistral => "api.mistral.ai",
            Self::Openrouter => "openrouter.ai",
        }
    }
}
