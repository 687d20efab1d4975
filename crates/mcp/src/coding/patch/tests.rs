use super::*;

fn patched(before: &str, patch: &str) -> std::result::Result<String, String> {
    let apply = || {
        let mut file = TextFile::decode(before.as_bytes(), None)?;
        parse(patch)?[0].apply(&mut file)?;
        file.encode()
    };
    apply().map(|bytes| String::from_utf8(bytes).unwrap()).map_err(|failure| failure.message)
}

fn diff(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}")
}

#[test]
fn a_hunk_fits_despite_wrong_numbers_and_other_line_ends() {
    for header in ["@@ -2,2 +2,2 @@", "@@ -40,9 +40,1 @@ fn x", "@@", "@@ ... @@"] {
        let patch = diff(&format!("{header}\n-b\n+B\n c\n\n"));
        assert_eq!(patched("a\r\nb\r\nc", &patch).unwrap(), "a\r\nB\r\nc", "{header}");
        assert_eq!(patched("a\nb\nc\n", &patch.replace('\n', "\r\n")).unwrap(), "a\nB\nc\n", "{header}");
    }
}

#[test]
fn blank_lines_after_a_hunk_are_context_only_if_it_counts_them() {
    assert_eq!(patched("a\n", &diff("@@ -1 +1 @@\n-a\n+b\n   \n\n")).unwrap(), "b\n");
    assert_eq!(patched("a\nx\na\n\n", &diff("@@ -9,2 +9,2 @@\n-a\n+b\n\n\n")).unwrap(), "a\nx\nb\n\n");
}

#[test]
fn a_hunk_that_fits_twice_goes_by_its_exact_line_or_is_refused() {
    assert_eq!(patched("x\ny\nx\n", &diff("@@ -3 +3 @@\n-x\n+z\n")).unwrap(), "x\ny\nz\n");
    assert!(patched("x\ny\nx\n", &diff("@@ -2 +2 @@\n-x\n+z\n")).unwrap_err().contains("on lines 1, 3"));
    assert!(patched("x\n", &diff("@@ -1 +1 @@\n-y\n+z\n")).unwrap_err().contains("Hunk 1 does not fit"));
}

#[test]
fn the_last_line_end_changes_only_where_the_patch_says_so() {
    let marker = "\\ No newline at end of file\n";
    assert_eq!(patched("a", &diff(&format!("@@ -1 +1 @@\n-a\n{marker}+a\n"))).unwrap(), "a\n");
    assert_eq!(patched("a\n", &diff(&format!("@@ -1 +1 @@\n-a\n+b\n{marker}"))).unwrap(), "b");
    assert_eq!(patched("a", &diff("@@ -1 +1,2 @@\n a\n+b\n")).unwrap(), "a\nb");
}

#[test]
fn a_patch_that_is_cut_off_or_has_a_stray_line_is_refused() {
    assert!(patched("a\nb\n", &diff("@@ -1,2 +1,3 @@\n-a\n+A\n")).unwrap_err().contains("cut off"));
    assert!(patched("a\nb\n", &diff("@@ -1,2 +1,2 @@\n-a\n+A\nb\n")).unwrap_err().contains("Line 6"));
    assert!(patched("a\nb\n", &diff("@@ -1 +1 @@\n-a\n+A\nb\n+c\n")).unwrap_err().contains("in no hunk"));
    assert!(patched("a\n", "*** Begin Patch\n*** Update File: f\n-a\n").unwrap_err().contains("cut off"));
}

#[test]
fn lines_that_look_like_headers_stay_in_their_hunk() {
    let patch = diff("@@ -1,3 +1,2 @@\n--- a\n+++ b\n-- \n c\n-- \n2.47.3\n");
    assert_eq!(patched("-- a\n- \nc\n", &patch).unwrap(), "++ b\nc\n");
}

#[test]
fn an_envelope_places_a_hunk_after_its_anchor() {
    let patch = "*** Begin Patch\n*** Update File: f\n@@ def b():\n-    pass\n+    go()\n*** End Patch\n";
    assert_eq!(
        patched("def a():\n    pass\ndef b():\n    pass\n", patch).unwrap(),
        "def a():\n    pass\ndef b():\n    go()\n"
    );
}

#[test]
fn an_anchor_is_whole_words_and_must_lead_to_one_place() {
    let after = |anchor| format!("*** Begin Patch\n*** Update File: f\n@@ {anchor}\n-x\n+y\n*** End Patch");
    assert_eq!(
        patched("class AB:\nx\nclass A:\nx\n", &after("class A")).unwrap(),
        "class AB:\nx\nclass A:\ny\n"
    );
    assert!(patched("def a:\nx\ndef a:\nx\n", &after("def a")).unwrap_err().contains("on lines 2, 4"));
}

#[test]
fn the_search_for_hunks_is_bounded() {
    let hunk = format!("@@\n{}-z\n", " y\n".repeat(5000));
    assert!(patched(&"y\n".repeat(10_000), &diff(&hunk)).unwrap_err().contains("too long to find"));
}

#[test]
fn gits_headers_name_what_happens_to_each_file() {
    let patch = "diff --git a/old name b/new\nrename from old name\nrename to new\n\
                 diff --git \"a/\\303\\251\" \"b/\\303\\251\"\nnew file mode 100755\n\
                 diff --git a/x y b/x y\ndeleted file mode 100644\n--- a/x y\t\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n";
    let files = parse(patch).ok().unwrap();
    let names: Vec<_> = files.iter().map(|file| (file.from.as_deref(), file.to.as_deref())).collect();
    assert_eq!(names, [(Some("old name"), Some("new")), (None, Some("é")), (Some("x y"), None)]);
    assert_eq!(files[1].mode, Some(FileMode::new(0o755)));
}

proptest::proptest! {
    #[test]
    fn no_patch_causes_a_panic(
        before in "([ab]?\n){0,4}a?",
        hunks in r"((@@ -[0-3](,[0-3])? \+[0-3] @@|@@|@@ a|[-+ ]?[ab]?|\\|-- |diff --git a/é b|\*\*\* End of File)\n){0,8}",
    ) {
        let _ = patched(&before, &diff(&hunks));
        let _ = patched(&before, &format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch"));
    }
}
