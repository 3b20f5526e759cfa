//! A program behind a proxy thinks that it is at the root. Its links are moved to where the client finds it.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};

pub(super) struct Mount<'a> {
    pub(super) prefix: &'a str,
    /// The program's own, and the one by which the client knows this server.
    pub(super) hosts: [&'a str; 2],
}

impl Mount<'_> {
    /// `None` for a link that is relative, leads elsewhere, or is right as it is.
    pub(super) fn relocate(&self, link: &str) -> Option<String> {
        let path = match ["http://", "https://", "//"].iter().find_map(|start| link.strip_prefix(start)) {
            Some(rest) => self.hosts.iter().find_map(|host| rest.strip_prefix(host).filter(|_| !host.is_empty()))?,
            None => link,
        };
        let prefix = if path.starts_with(self.prefix) { "" } else { self.prefix };
        path.starts_with('/').then(|| format!("{prefix}{path}")).filter(|moved| moved != link)
    }

    /// All but the links stays as it is, to the byte.
    pub(super) fn rewrite(&self, page: &[u8]) -> Vec<u8> {
        let (mut element, mut is_link) = (Vec::new(), false);
        let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| {
            match event {
                CallbackEvent::OpenStartTag { name } => element = name.to_vec(),
                CallbackEvent::AttributeName { name } => is_link = holds_link(&element, name),
                CallbackEvent::AttributeValue { value } if is_link => {
                    return Some((span, self.relocate(str::from_utf8(value).ok()?)?));
                }
                _ => {}
            }
            None
        });
        emitter.naively_switch_states(true);
        let (mut rewritten, mut done) = (Vec::with_capacity(page.len()), 0);
        for (span, link) in Tokenizer::new_with_emitter(page, emitter).flatten() {
            rewritten.extend(page.get(done..span.start).unwrap_or_default());
            rewritten.extend(link.chars().map(escaped).collect::<String>().bytes());
            done = span.end;
        }
        rewritten.extend(page.get(done..).unwrap_or_default());
        rewritten
    }
}

fn holds_link(element: &[u8], attribute: &[u8]) -> bool {
    match attribute {
        b"href" => matches!(element, b"a" | b"area" | b"base" | b"link"),
        b"src" | b"action" | b"formaction" | b"cite" | b"poster" | b"background" | b"longdesc" | b"usemap" => true,
        b"data" | b"classid" | b"codebase" => matches!(element, b"object" | b"applet"),
        b"manifest" => element == b"html",
        _ => false,
    }
}

/// So that it stays inside its attribute, however that is quoted.
fn escaped(character: char) -> String {
    if "&\"'<> \t\r\n\x0c".contains(character) { format!("&#{};", u32::from(character)) } else { character.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNT: Mount<'_> = Mount { prefix: "/p/proxy", hosts: ["10.0.0.1:80", "api"] };

    #[test]
    fn only_links_to_the_programs_own_root_are_moved() {
        for link in ["/a?b", "http://10.0.0.1:80/a?b", "//api/a?b", "https://api/p/proxy/a?b"] {
            assert_eq!(MOUNT.relocate(link).as_deref(), Some("/p/proxy/a?b"), "{link}");
        }
        for link in ["a", "", "#top", "/p/proxy/a", "//other/a", "http://api.example/a", "http://10.0.0.1:8080/"] {
            assert_eq!(MOUNT.relocate(link), None, "{link}");
        }
    }

    #[test]
    fn a_page_changes_only_in_its_links() {
        let page =
            r#"<A HREF='/a?b&amp;c=&#39;' title=/t><img src=/i><script src="/s">"<a href=/x>"</script><p href=/y>"#;
        let want = r#"<A HREF='/p/proxy/a?b&#38;c=&#39;' title=/t><img src=/p/proxy/i><script src="/p/proxy/s">"#;
        let got = String::from_utf8(MOUNT.rewrite(page.as_bytes())).unwrap();
        assert_eq!(got, format!(r#"{want}"<a href=/x>"</script><p href=/y>"#));
    }
}
