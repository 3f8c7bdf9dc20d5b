/* Gathers the code of features that many runs never use. The kernel maps a binary in 64 KiB steps, so code that is
   mixed in with the rest costs memory even if it never runs. Patterns match crate names in symbols. */
SECTIONS {
  .text.backtrace : { *(.text.*backtrace_rs*) }
  /* All crates share one copy of a generic function of std, core or alloc, which bears the name of whichever crate
     needed it first. Such a symbol has one of those three as its first crate, 19 to 28 letters in. */
  .text.shared : {
    *(.text.???????????????????_[345][sca][tol][drl]*)
    *(.text.????????????????????_[345][sca][tol][drl]*)
    *(.text.?????????????????????_[345][sca][tol][drl]*)
    *(.text.??????????????????????_[345][sca][tol][drl]*)
    *(.text.???????????????????????_[345][sca][tol][drl]*)
    *(.text.????????????????????????_[345][sca][tol][drl]*)
    *(.text.?????????????????????????_[345][sca][tol][drl]*)
    *(.text.??????????????????????????_[345][sca][tol][drl]*)
    *(.text.???????????????????????????_[345][sca][tol][drl]*)
    *(.text.????????????????????????????_[345][sca][tol][drl]*)
    *(.text.*9hashbrown3* .text.*9transport5chain* .text.*7runtime4task* .text.*commands*5parse* .text.*4undo6finish*)
  }
  .text.rare : {
    *(.text.*regex* .text.*aho_corasick* .text.*globset* .text.*ignore..* .text.*6ignore* .text.*grep_* .text.*walkdir*)
    *(.text.*6rustls* .text.*$rustls..* .text.*webpki* .text.*4ring* .text.*$ring..* .text.ring_core*)
    *(.text.*jpeg_* .text.*3png* .text.*$png..* .text.*4exif* .text.*9workspace5image*)
    *(.text.*flate* .text.*miniz* .text.*crc32fast*)
    *(.text.*gimli* .text.*addr2line* .text.*rustc_demangle*)
    *(.text.*9workspace4edit* .text.*imara_diff* .text.*3cli5local* .text.*3cli6config* .text.*3cli6models*)
    *(.text.*jsonc_parser*cst* .text.*5socks*)
    *(.text.*nucleo* .text.*dotenvy* .text.*4host8commands* .text.*host..commands* .text.*host*providers* .text.*host*complete*)
    *(.text.*rcgen* .text.*yasna* .text.*3tar* .text.*$tar..* .text.*semver* .text.*rusqlite* .text.*linkify*)
    *(.text.*cli*sessions* .text.*store*index* .text.*checkpoint*restore* .text.*checkpoint*plan* .text.*compaction*cut* .text.*compaction*summary*)
    *(.text.*html5gum* .text.*saphyr* .text.*fluent_uri* .text.*5tools3web* .text.*5tools3sql* .text.*9workspace3sql*)
    *(.text.*9workspace4code* .text.*workspace*diagnostics* .text.*workspace*worktree* .text.*9workspace6checks* .text.*jsonrpc*)
    *(.text.*agent*delegate* .text.*5agent4auto* .text.*3cli4init* .text.*3cli5skill*)
    *(.text.*3mcp* .text.*7termigo4auth* .text.*7termigo7plugins* .text.*rawzip* .text.*landlock* .text.*process*sandbox*)
    *(.text.*5hooks3run* .text.*6traces* .text.*9templates* .text.*5tools5views* .text.*3cli6errand* .text.*3cli5login* .text.*3cli6plugin*)
    *(.text.*8telegram* .text.*5front3acp* .text.*websocket* .text.*qrcodegen* .text.*3cli7service* .text.*3cli6attach* .text.*4jiff2tz*)
    *(.text.*7termigo6remote* .text.*3cli6remote* .text.*7far_end* .text.*5agent3far* .text.*5agent4diff* .text.*5hooks4lend* .text.*5panes*)
    *(.text.*cli*smoke* .text.*cli*update* .text.*cli*manual* .text.*doctor*)
  }
  /* A server uses most of this, and nothing else does. */
  .text.server : {
    *(.text.*hyper* .text.*http_body* .text.*5front6server* .text.*front..server* .text.*3cli5serve* .text.*4host8sessions* .text.*4host8schedule*)
    *(.text.*4host4link* .text.*4host7queries* .text.*4host8follower* .text.*protocol5query* .text.*3hub7journal*)
  }
  /* Apart from those, as a conversation uses all of it and a script none. */
  .text.tui : {
    *(.text.*5front3tui* .text.*front..tui* .text.*pulldown_cmark* .text.*crossterm* .text.*terminput* .text.*unicode_segm*)
  }
} INSERT AFTER .text;
