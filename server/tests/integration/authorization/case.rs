//! The cases: those that the endpoints declare, and those of cases.txt.

use http::Method;

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    /// Only a link opens it.
    Link,
    Viewer,
    Member,
    Controller,
    Admin,
    Owner,
    Operator,
}

/// The one kind of credential that a route looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Accepts {
    Key,
    Cookie,
    /// A link's token in the query.
    Token,
}

#[derive(Clone)]
pub struct Case {
    /// As `pols-server routes` prints it.
    pub route: String,
    pub method: Method,
    pub path: String,
    pub need: Need,
    pub key_scope: &'static str,
    pub link_scope: Option<&'static str>,
    pub flags: &'static str,
    /// A JSON body, or else a query or a form.
    pub input: String,
}

impl Case {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.split(',').any(|own| own == flag)
    }

    pub fn accepts(&self) -> Accepts {
        match self.path.as_str() {
            "/websockify" => Accepts::Token,
            path if path.starts_with("/api/") || path == "/mcp" => Accepts::Key,
            _ => Accepts::Cookie,
        }
    }
}

pub fn cases() -> Vec<Case> {
    let mut declared = Vec::new();
    macro_rules! declare {
        ($(
            $(#[doc = $doc:literal])*
            $name:ident $arguments:tt -> $reply:ty {
                route: $method:ident $path:literal, tag: $tag:ident, reply: $description:literal,
                who: $who:ident, scope: $scope:ident, $($rest:tt)*
            }
        )*) => {
            declared.extend([$((
                concat!(stringify!($method), " /api/v1", $path),
                concat!(stringify!($who), " ", stringify!($scope)).to_lowercase(),
                stringify!($reply) == "Socket",
            )),*]);
        };
    }
    pols_api::endpoints!(declare);

    let listed = include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut listed = Vec::from_iter(listed.map(str::to_owned));
    for (route, needs, is_socket) in declared {
        let start = format!("{route} = =");
        if !listed.iter().any(|line| line.starts_with(&start)) {
            let object = if route.contains('{') { "object" } else { "-" };
            let socket = if is_socket { ",socket" } else { "" };
            listed.insert(0, format!("{start} - {object}{socket}"));
        }
        listed.iter_mut().for_each(|line| *line = line.replace(&start, &format!("{route} {needs}")));
    }
    listed.into_iter().map(|line| parse(line.leak())).collect()
}

fn parse(line: &'static str) -> Case {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [method, path, need, key_scope, link_scope, flags, ref input @ ..] = words[..] else {
        panic!("too few columns: {line}")
    };
    let need = match need {
        "nothing" | "anyone" => Need::Nothing,
        "link" => Need::Link,
        "viewer" => Need::Viewer,
        "member" => Need::Member,
        "controller" => Need::Controller,
        "admin" => Need::Admin,
        "owner" => Need::Owner,
        "operator" => Need::Operator,
        _ => panic!("unknown need: {line}"),
    };
    assert!(input.len() <= 1, "the input has a space: {line}");
    Case {
        route: format!("{method} {path}"),
        method: method.parse().unwrap(),
        path: path.to_owned(),
        need,
        key_scope,
        link_scope: Some(link_scope).filter(|scope| *scope != "-"),
        flags,
        input: input.concat(),
    }
}
