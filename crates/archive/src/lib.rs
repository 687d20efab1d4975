//! Trees of files as tar streams, written and read piece by piece on a thread that may block.

mod read;
mod write;

pub use read::{Entry, Kind, Pieces, read};
pub use write::Writer;

/// The key of the global pax header that says why an entry is left out. Other tars ignore it.
const REMARK_KEY: &str = "comment";

#[cfg(test)]
mod tests {
    use std::{
        io::{self, Read},
        path::Path,
    };

    use bytes::Bytes;

    use super::*;

    fn written(write: impl FnOnce(&mut Writer<'_>) -> io::Result<()>) -> Vec<Bytes> {
        let mut pieces = Vec::new();
        let mut writer = Writer::new(|piece| {
            pieces.push(piece);
            true
        });
        let _ = write(&mut writer).and_then(|()| writer.finish());
        drop(writer);
        pieces
    }

    fn listed(pieces: Vec<Bytes>) -> io::Result<Vec<String>> {
        let (mut pieces, mut lines) = (pieces.into_iter(), Vec::new());
        read(Pieces::new(|| Ok(pieces.next())), |entry| {
            let kind = match entry.kind {
                Kind::File(content) => format!("{} bytes", io::copy(content, &mut io::sink())?),
                Kind::Folder => "folder".to_owned(),
                Kind::Link(target) | Kind::HardLink(target) => format!("to {}", target.display()),
                Kind::Special => "special".to_owned(),
                Kind::LeftOut(reason) => reason,
            };
            lines.push(format!("{} {kind}", entry.path.display()));
            Ok(())
        })?;
        Ok(lines)
    }

    #[test]
    fn what_is_written_is_read() {
        let long = "é".repeat(120);
        let pieces = written(|writer| {
            writer.folder(Path::new(""), 0o755)?;
            writer.file(Path::new(&long), 0o644, 3 << 20, io::repeat(1).take(4 << 20))?;
            writer.file(Path::new("proc"), 0o644, 0, &b"longer than it said"[..])?;
            writer.left_out(&"why ".repeat(22))?;
            writer.link(Path::new("a/b"), Path::new("../c"))
        });
        let expected = [
            " folder",
            &format!("{long} 3145728 bytes"),
            "proc 19 bytes",
            &format!(" {}", "why ".repeat(22)),
            "a/b to ../c",
        ];
        assert_eq!(listed(pieces).unwrap(), expected);
    }

    #[test]
    fn a_file_that_shrinks_is_never_read_as_whole() {
        let pieces = written(|writer| {
            writer.file(Path::new("a"), 0o644, 3 << 20, io::repeat(1).take((3 << 20) - 1)).map(drop)
        });
        assert_eq!(listed(pieces).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    /// One entry without content, after these pax records.
    fn one_entry(mut header: tar::Header, name: &str, records: &[(&str, &[u8])]) -> Vec<Bytes> {
        let mut builder = tar::Builder::new(Vec::new());
        builder.append_pax_extensions(records.iter().copied()).unwrap();
        header.set_size(0);
        builder.append_data(&mut header, name, io::empty()).unwrap();
        vec![builder.into_inner().unwrap().into()]
    }

    #[test]
    fn a_sparse_file_of_any_pax_version_is_refused_and_other_records_are_ignored() {
        let with = |key| listed(one_entry(tar::Header::new_ustar(), "a", &[(key, b"1")]));
        for key in ["GNU.sparse.numblocks", "GNU.sparse.map", "GNU.sparse.major"] {
            assert!(with(key).unwrap_err().to_string().contains("--no-read-sparse"), "{key}");
        }
        assert_eq!(with("SCHILY.xattr.user.sparse").unwrap(), ["a 0 bytes"]);
    }

    #[test]
    fn in_the_v7_format_a_final_slash_marks_a_folder() {
        assert_eq!(listed(one_entry(tar::Header::new_old(), "a/", &[])).unwrap(), ["a folder"]);
    }

    #[test]
    fn a_path_that_leads_out_and_a_hole_or_name_without_end_are_refused() {
        let header = |name: &str, kind, size| {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(size);
            header.set_cksum();
            Bytes::copy_from_slice(header.as_bytes())
        };
        for name in ["../a", "a/../../b", "/etc/passwd"] {
            let error = listed(vec![header(name, tar::EntryType::Regular, 0)]).unwrap_err();
            assert!(error.to_string().contains("leads out"), "{name}: {error}");
        }
        let mut sparse = tar::Header::new_gnu();
        sparse.set_path("a").unwrap();
        sparse.set_entry_type(tar::EntryType::GNUSparse);
        sparse.set_size(0);
        let fields = sparse.as_gnu_mut().unwrap();
        fields.set_real_size(1 << 60);
        fields.sparse[0].set_offset(1 << 60);
        fields.sparse[0].set_length(0);
        sparse.set_cksum();
        assert!(
            listed(vec![Bytes::copy_from_slice(sparse.as_bytes())])
                .unwrap_err()
                .to_string()
                .contains("sparse")
        );
        let endless = vec![header("a", tar::EntryType::GNULongName, 1 << 32), vec![b'a'; 1 << 20].into()];
        assert!(listed(endless).unwrap_err().to_string().contains("too long"));
    }
}
