//! A guest's Markdown as HTML that can do nothing: its own HTML stays text, and it neither loads nor links to another site.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

use super::address;
use crate::target::Target;

pub fn is_markdown(path: &str) -> bool {
    [".md", ".markdown"].iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
}

fn is_external(url: &str) -> bool {
    ["http://", "https://", "mailto:"].iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme))
}

/// `path` is the file's own, from which its links lead to other files.
pub fn to_html(text: &str, target: &Target, path: &str) -> String {
    let file = |url: &str| {
        let name = percent_encoding::percent_decode_str(url.split(['#', '?']).next().unwrap_or_default())
            .decode_utf8_lossy();
        if name.is_empty() { path.to_owned() } else { address::join(address::parent(path), &name) }
    };
    // The page has the first level.
    let lower = |level: HeadingLevel| HeadingLevel::try_from(level as usize + 1).unwrap_or(level);
    let (mut open_images, mut open_links) = (Vec::new(), Vec::new());
    let safe = |event| match event {
        Event::Html(markup) | Event::InlineHtml(markup) => Event::Text(markup),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Heading { level, .. }) => Event::Start(Tag::Heading {
            level: lower(level),
            id: None,
            classes: Vec::new(),
            attrs: Vec::new(),
        }),
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lower(level))),
        Event::TaskListMarker(is_done) => Event::Text(if is_done { "[x] " } else { "[ ] " }.into()),
        // A link to another site is left as its words, which could claim anything, and its address.
        Event::Start(Tag::Link { link_type, dest_url, title, id }) => {
            let leaves = is_external(&dest_url) || link_type == LinkType::Email;
            let is_bare = matches!(link_type, LinkType::Autolink | LinkType::Email);
            open_links.push(leaves.then(|| if is_bare { String::new() } else { format!(" ({dest_url})") }));
            let dest_url = address::page(&file(&dest_url), "").into();
            if leaves {
                Event::Text("".into())
            } else {
                Event::Start(Tag::Link { link_type, dest_url, title, id })
            }
        }
        Event::End(TagEnd::Link) => {
            open_links.pop().flatten().map_or(event, |address| Event::Text(address.into()))
        }
        // A picture on another site is left as its description.
        Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
            let is_shown = !is_external(&dest_url) && super::file::is_picture(&file(&dest_url));
            open_images.push(is_shown);
            let dest_url = address::download(target, &file(&dest_url)).into();
            Event::Start(if is_shown { Tag::Image { link_type, dest_url, title, id } } else { Tag::Emphasis })
        }
        Event::End(TagEnd::Image) if open_images.pop() == Some(false) => Event::End(TagEnd::Emphasis),
        other => other,
    };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut html = String::new();
    pulldown_cmark::html::push_html(
        &mut html,
        Parser::new_ext(text.trim_start_matches('\u{feff}'), options).map(safe),
    );
    html
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(text: &str) -> String {
        to_html(text, &Target::of_member("web"), "/app/README.md").trim().to_owned()
    }

    #[test]
    fn markup_and_scripts_stay_text() {
        assert_eq!(html("a <img src=x onerror=b>"), "<p>a &lt;img src=x onerror=b&gt;</p>");
        assert_eq!(html("<script>a</script>"), "<pre><code>&lt;script&gt;a&lt;/script&gt;</code></pre>");
        assert_eq!(html("```x\tfixed\na\n```"), "<pre><code>a\n</code></pre>");
        assert_eq!(html("[a](javascript:b)"), r#"<p><a href="?path=%2Fapp%2Fjavascript%3Ab">a</a></p>"#);
    }

    #[test]
    fn a_link_to_another_site_stays_text() {
        assert_eq!(
            html("[Log in](https://a.test/<b>) <https://c.test>"),
            "<p>Log in (https://a.test/&lt;b&gt;) https://c.test</p>"
        );
    }

    #[test]
    fn only_the_sandboxs_own_pictures_are_loaded() {
        assert_eq!(html("![a](https://a.test/b.png)"), "<p><em>a</em></p>");
        assert_eq!(
            html("![a](b%20c.png)"),
            r#"<p><img src="/files/web?path=%2Fapp%2Fb%20c.png" alt="a" /></p>"#
        );
    }

    #[test]
    fn a_file_as_windows_saves_it_reads_the_same() {
        assert_eq!(html("\u{feff}# A\r\n\r\n- b\r\n"), html("# A\n\n- b\n"));
    }

    #[test]
    fn carriage_returns_alone_end_a_fence() {
        let text = crate::files::text::Text::read(b"```\ra\r```\rb", 0.into()).unwrap();
        assert_eq!(html(&text.shown()), "<pre><code>a\n</code></pre>\n<p>b</p>");
    }
}
