use super::HostPattern;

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
        Gcs,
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

    /// The preset that lists a name itself, and not as part of another preset.
    pub fn listing(name: &str) -> Option<Self> {
        let lists = |preset: &Self| {
            preset.own_hosts().split_whitespace().any(|host| HostPattern(host.into()).matches(name))
        };
        Self::ALL.iter().copied().find(lists)
    }

    /// A host where anyone can store data gets a preset of its own, even if a registry redirects to it.
    /// A bucket that has its own host name belongs with its owner.
    fn own_hosts(self) -> &'static str {
        match self {
            Self::Packages | Self::Models => "",
            Self::Apt => {
                "deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com \
                 security.ubuntu.com ports.ubuntu.com"
            }
            Self::Npm => "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org",
            Self::Pypi => "pypi.org pypi.python.org files.pythonhosted.org bootstrap.pypa.io",
            Self::Cargo => "crates.io index.crates.io static.crates.io static.rust-lang.org sh.rustup.rs",
            Self::Go => "proxy.golang.org sum.golang.org",
            Self::Maven => {
                "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org \
                 services.gradle.org downloads.gradle.org maven.google.com dl.google.com"
            }
            Self::Rubygems => "rubygems.org index.rubygems.org api.rubygems.org",
            Self::Containers => {
                "docker.io *.docker.io production.cloudflare.docker.com production.cloudfront.docker.com \
                 docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com \
                 docker-images-prod.s3.dualstack.us-east-1.amazonaws.com \
                 ghcr.io pkg-containers.githubusercontent.com \
                 quay.io *.quay.io quayio-production-s3.s3.amazonaws.com"
            }
            Self::Github => {
                "github.com *.github.com *.githubusercontent.com github.githubassets.com \
                 github-cloud.s3.amazonaws.com"
            }
            Self::Gitlab => "gitlab.com *.gitlab.com *.gitlab-static.net",
            Self::Huggingface => "huggingface.co *.huggingface.co hf.co *.hf.co",
            Self::Gcs => "storage.googleapis.com",
            Self::Anthropic => {
                "api.anthropic.com mcp-proxy.anthropic.com claude.ai downloads.claude.ai claude.com \
                 platform.claude.com sso.claude.com code.claude.com"
            }
            Self::Openai => "api.openai.com auth.openai.com chatgpt.com",
            Self::Gemini => "generativelanguage.googleapis.com",
            Self::Mistral => "api.mistral.ai codestral.mistral.ai",
            Self::Openrouter => "openrouter.ai",
        }
    }
}
