//! Parses what `k_list` and `k_files` of `node.sh` print.
//!
//! A head of lines comes first. Each starts with a letter and a space, but for the real paths:
//!
//! | Line | Meaning |
//! |---|---|
//! | `L folder`, then `N name` for each entry | A listing |
//! | `X folder` | It may not be listed |
//! | `B path`, then `T target` | A broken symlink |
//! | `U path`, `D path`, `S path` | Unreadable; a directory; a special file |
//! | `F path` | A readable file |
//! | `M size mode uid gid links inode mtime` | One for each `F`, in the same order |
//! | `/real/path` | One for each `F`, in the same order |
//!
//! After a line `C` come the contents of the readable files, but for those that are too large.

use memchr::memmem;

use crate::config::path;
use crate::snapshot::{Entry, File, Interner, MAX_FILE_BYTES, Node, Stat};
use crate::time::Time;

const END_OF_HEAD: &[u8] = b"\nC\n";
const DENIED: &str = "permission denied";

/// The three lines that the head has for each readable file.
#[derive(Default)]
struct ReadableFiles<'a> {
    paths: Vec<&'a str>,
    stat_lines: Vec<&'a str>,
    real_paths: Vec<&'a str>,
}

/// Adds what the reply says to `node`. `None` if its parts do not agree, as when a file changed meanwhile.
///
/// Where keys were cut out, a file's size says nothing, and `terminator` ends each content.
pub(super) fn parse_into(
    node: &mut Node,
    reply: &[u8],
    terminator: Option<&str>,
    interner: &Interner,
) -> Option<()> {
    let (head, mut body) = match memmem::find(reply, END_OF_HEAD) {
        Some(at) => (&reply[..at], &reply[at + END_OF_HEAD.len()..]),
        None => (reply, &[][..]),
    };
    let head = String::from_utf8_lossy(head);
    let readable = parse_head(node, &head);
    if readable.stat_lines.len() != readable.paths.len() {
        return None;
    }
    // BusyBox's readlink may have answered for some files before it was asked again for each.
    let repeated = readable
        .real_paths
        .len()
        .checked_sub(readable.paths.len())?;
    for (index, path) in readable.paths.into_iter().enumerate() {
        let (size, stat) = parse_stat(readable.stat_lines[index])?;
        let entry = if size as u64 > MAX_FILE_BYTES {
            Entry::too_large()
        } else {
            let bytes = take_content(&mut body, size, terminator)?;
            Entry::File(File {
                real: readable.real_paths[repeated + index].into(),
                content: interner.intern(bytes.to_vec()),
                stat,
            })
        };
        node.files.insert(path.into(), entry);
    }
    body.is_empty().then_some(())
}

/// Adds the listings, and all that is not a readable file, to `node`.
fn parse_head<'a>(node: &mut Node, head: &'a str) -> ReadableFiles<'a> {
    let mut readable = ReadableFiles::default();
    // The path of the last `L` or `B`.
    let mut subject = "";
    for line in head.lines() {
        let (tag, rest) = line.split_at_checked(2).unwrap_or((line, ""));
        match tag {
            "L " | "B " => subject = rest,
            "N " => {
                if let Some(names) = node.folders.get_mut(subject) {
                    names.push(rest.into());
                }
            }
            "X " => {
                node.unlisted.insert(rest.into(), DENIED.into());
            }
            "T " => set(node, subject, broken_symlink(subject, rest)),
            "U " => set(node, rest, Entry::Unreadable(DENIED.into())),
            "D " => set(node, rest, Entry::folder()),
            "S " => set(node, rest, Entry::special_file()),
            "F " => readable.paths.push(rest),
            "M " => readable.stat_lines.push(rest),
            _ if line.starts_with('/') => readable.real_paths.push(line),
            _ => {}
        }
    }
    // A round that is repeated lists its folders again.
    for names in node.folders.values_mut() {
        names.sort();
        names.dedup();
    }
    readable
}

fn set(node: &mut Node, path: &str, entry: Entry) {
    node.files.insert(path.into(), entry);
}

fn broken_symlink(link: &str, target: &str) -> Entry {
    if target.is_empty() || target == link {
        Entry::symlink_loop()
    } else {
        Entry::Dangling(path::join(path::parent(link), target).into())
    }
}

/// The size, and the rest of an `M` line.
fn parse_stat(line: &str) -> Option<(usize, Stat)> {
    let fields: Vec<&str> = line.split(' ').collect();
    let [size, mode, uid, gid, links, inode, modified] = fields[..] else {
        return None;
    };
    let stat = Stat {
        mode: u32::from_str_radix(mode, 8).ok()?,
        uid: uid.parse().ok()?,
        gid: gid.parse().ok()?,
        hard_link: if links == "1" {
            None
        } else {
            inode.parse().ok()
        },
        modified: modified.parse().ok().map(Time::from_unix),
    };
    Some((size.parse().ok()?, stat))
}

/// Takes one file's content off the front of `body`.
fn take_content<'a>(
    body: &mut &'a [u8],
    size: usize,
    terminator: Option<&str>,
) -> Option<&'a [u8]> {
    let Some(terminator) = terminator else {
        return body.split_off(..size);
    };
    let length = memmem::find(body, terminator.as_bytes())?;
    let content = body.split_off(..length + terminator.len())?;
    Some(&content[..length])
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_FILES: &str =
        "F /a\nF /b\nM 3 640 1 2 2 77 1000\nM 2 600 0 0 1 78 1000\n/real/a\n/b\nC\n";

    fn parse(reply: &str, terminator: Option<&str>) -> Option<Node> {
        let mut node = Node::default();
        node.folders.insert("/etc".into(), Vec::new());
        parse_into(
            &mut node,
            reply.as_bytes(),
            terminator,
            &Interner::default(),
        )?;
        Some(node)
    }

    #[test]
    fn contents_are_parted_by_their_sizes() {
        let node = parse(&format!("{TWO_FILES}onetw"), None).unwrap();
        let first = node.file("/a").unwrap();
        assert_eq!(&*first.real, "/real/a");
        assert_eq!(first.content.bytes(), b"one");
        let stat = Stat {
            mode: 0o640,
            uid: 1,
            gid: 2,
            hard_link: Some(77),
            modified: Some(Time::from_unix(1000)),
        };
        assert_eq!(first.stat, stat);
        let second = node.file("/b").unwrap();
        assert_eq!(second.content.bytes(), b"tw");
        assert_eq!(second.stat.hard_link, None);
    }

    #[test]
    fn filtered_contents_are_parted_by_the_terminator() {
        let reply = format!("{TWO_FILES}longer\nend\n\nend\n");
        let node = parse(&reply, Some("\nend\n")).unwrap();
        assert_eq!(node.file("/a").unwrap().content.bytes(), b"longer");
        assert_eq!(node.file("/b").unwrap().content.bytes(), b"");
    }

    #[test]
    fn a_file_that_grew_or_shrank_spoils_the_reply() {
        assert!(parse(&format!("{TWO_FILES}onetwo"), None).is_none());
        assert!(parse(&format!("{TWO_FILES}onet"), None).is_none());
    }

    #[test]
    fn the_head_tells_of_folders_and_of_what_is_no_file() {
        let reply = "L /etc\nN z\nN a/\nX /root\nU /key\nB /etc/link\nT gone\nB /loop\nT /loop\n\
                     F /big\nM 9999999 600 0 0 1 5 0\n/big\nC\n";
        let node = parse(reply, None).unwrap();
        assert_eq!(node.folders["/etc"], ["a/", "z"]);
        assert_eq!(node.unlisted["/root"], "permission denied");
        for (path, expected) in [
            ("/key", r#"Unreadable("permission denied")"#),
            ("/etc/link", r#"Dangling("/etc/gone")"#),
            ("/loop", r#"Refused("is a loop of symlinks")"#),
            ("/big", r#"Refused("is larger than 4 MiB")"#),
        ] {
            assert_eq!(format!("{:?}", node.entry(path)), expected);
        }
    }
}
