use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;
use termigo::{
    config::Permissions,
    policy::{Places, Policy, Verdict},
    protocol::{Approval, Effect},
};

struct Project {
    work: PathBuf,
    folder: TempDir,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("termigo-test").tempdir().unwrap();
        let project = Self { work: folder.path().canonicalize().unwrap().join("work"), folder };
        fs::create_dir(&project.work).unwrap();
        project.bash(
            "git init -q; mkdir -p src/deep private odd bare/refs; echo a >a; echo b >b; echo m >src/main.rs; echo s >.env; \
             echo p >private/plan; echo o >../outside; ln -s ../../outside odd/link; : >odd/-o; : >bare/HEAD",
        );
        project
    }

    fn bash(&self, line: &str) -> Vec<u8> {
        Command::new("bash")
            .args(["-c", "--", line])
            .current_dir(&self.work)
            .env("HOME", self.folder.path())
            .output()
            .unwrap()
            .stdout
    }

    fn policy(&self, approval: Approval, allow: &[&str], deny: &[&str]) -> Policy {
        let rules = |rules: &[&str]| rules.iter().map(|rule| rule.parse().unwrap()).collect();
        let home = self.work.with_file_name("termigo");
        let permissions = Permissions { allow: rules(allow), deny: rules(deny), ask: rules(&["Bash(git tag:*)"]) };
        Policy::new(Places::new(&self.work, &home, &home.join("spill")), &permissions, approval).unwrap()
    }
}

fn judge(policy: &Policy, line: &str) -> Verdict {
    policy.judge("bash", &[Effect::Command(line.into())])
}

/// `lines` has one command a line, with `⏎` for a line break within one.
#[track_caller]
fn expect(policy: &Policy, wanted: &str, lines: &str) {
    let outcome = |line: &str| match judge(policy, &line.replace('⏎', "\n")) {
        Verdict::Allow { read_only: true } => "reads",
        Verdict::Allow { read_only: false } => "runs",
        Verdict::Ask { .. } => "asks",
        Verdict::Deny(_) => "denied",
    };
    let lines = lines.lines().map(str::trim).filter(|line| !line.is_empty());
    let wrong: Vec<_> =
        lines.filter(|line| outcome(line) != wanted).map(|line| format!("{}: {line}", outcome(line))).collect();
    assert!(wrong.is_empty(), "expected {wanted}:\n{}", wrong.join("\n"));
}

#[test]
fn everyday_reading_needs_no_approval() {
    let lines = r#"
        ls -la
        cat a b | sort | uniq -c | head -n 5
        cd src && ls && cat ../a
        cd src; cat main.rs; cd ..; cat a
        grep -rn "fn main" src --include='*.rs'
        grep -n "/api/v1" a 2>/dev/null || echo none; echo $?
        rg -n TODO
        rg -n s -g '*.rs'
        grep -rn s . --include='*.rs'
        grep -r s --exclude=.env --exclude-dir=.git .
        time cat a
        find . -name '*.rs' -not -path './target/*' | wc -l
        sed -n '1,20p' src/main.rs
        sed 's/a/b/g' a
        wc -l src/*.rs *
        cut -d/ -f1 a
        git status --short && git diff --stat && git log --oneline -5 && git branch -a
        git --no-pager show HEAD~1 -- src
        [ -f a ] && echo "it's there" # a comment; rm a
        if test -d src; then ls src; fi
        echo 'rm -rf $(x) `y` > z'
        cat <<'END'⏎$(rm a)⏎END
        command -v cargo; date +%F
        diff a b >/dev/null 2>&1
        ls \⏎ src"#;
    let project = Project::new();
    expect(&project.policy(Approval::Ask, &[], &[]), "reads", lines);
}

#[test]
fn what_makes_a_reader_write_run_or_leak_asks() {
    let lines = r#"
        ls > list
        ls >> list
        ls &> list
        ls >&list
        cat <> a
        > a
        ls; touch x
        ls & touch x
        ls⏎touch x
        ls | tee x
        ls #⏎touch x
        ls a#b; touch x
        (touch x)
        { touch x; }
        echo $(touch x)
        echo "`touch x`"
        cat <(touch x)
        cat <<END⏎$(touch x)⏎END
        cat <<'END'⏎END⏎touch x
        cat <<END⏎E\⏎ND⏎touch x⏎END
        echo ${x:=$(touch x)}
        echo $((a[$(touch x)]))
        echo $AWS_SECRET
        echo {PATH}>/dev/null; ls
        echo 'unclosed
        ls() { touch x; }; ls
        PATH=. ls
        LD_PRELOAD=./x.so cat a
        ./ls
        env
        env touch x
        xargs cat
        timeout 5 touch x
        command touch x
        while true; do ls; done
        sort -o x a
        sort -ro x a
        sort --out=x a
        sort --compress-program=./x a
        sort {-o,x} a
        cd odd && sort *
        uniq a b
        uniq - b
        sed -i s/a/b/ a
        sed -n 'w x' a
        sed 's/a/b/w x' a
        sed 's/a/touch x/e' a
        sed -n 1p -i a
        awk '{print > "x"}' a
        find . -delete
        find . -exec touch x \;
        find . -fprint x
        rg --pre ./x a
        tree -o x
        date -s tomorrow
        printf -v PATH .
        printf %n PATH
        test -v 'a[$(touch x)]'
        jq -n env
        git -c core.pager=x log
        git diff --output=x
        git grep -Ox a
        git branch new
        git tag
        cd bare && git status
        cat ../outside
        cat /etc/passwd
        cat ~/anything
        cat < ../outside
        cat < /dev/tcp/localhost/1
        cat odd/link
        cat odd/l*
        cd .. && ls
        cd; ls
        cd src || cd ..; cat ../outside
        (cd src); cat ../outside
        cd src | cat ../outside
        cd missing; cat ../outside
        false &&⏎ cd src; cat ../outside
        cat .env
        cat .ENV
        cat '.'e"n"\v
        cat .e*
        cat .en[v]
        cat $'\x2eenv'
        grep -r s
        grep -r s .
        grep -r -A 3 src
        grep --file=.env a
        grep -r s --exclude=a --include='*.rs' .
        grep -r --include='*.rs' --inc='.e*' s .
        grep -r -e --include=x .
        grep -r s --exclude-dir=.env .
        rg s -g '.e*'
        rg s -g '*.rs' -ig '.e*'
        rg --hidden -r x src
        ls */*/*/*/*
        time { touch x; }
        case a in a) ls;; esac
        rg --hidden s
        rg -uu s
        diff odd src
        git show HEAD:.env"#;
    let project = Project::new();
    expect(&project.policy(Approval::Edits, &[], &[]), "asks", lines);
}

#[test]
fn git_asks_once_a_secret_is_tracked() {
    let project = Project::new();
    project.bash("git add .env a src; echo .env >.gitignore");
    let policy = project.policy(Approval::Edits, &[], &[]);
    expect(&policy, "asks", "git diff\ngit log -p\ngit grep s\ncd src && git show");
    expect(&policy, "reads", "git status\ngit log --oneline\ngit diff --stat\ngit diff -- src a");
}

#[test]
fn allow_rules_match_whole_words_of_every_part() {
    let rules = [
        "Bash(cargo test:*)",
        "Bash(git *)",
        "Bash(make)",
        "Bash(npm run test*)",
        "Bash(cp:*)",
        "Bash(sed:*)",
        "Bash(tee .env)",
        "Bash(a && b)",
    ];
    let project = Project::new();
    let policy = project.policy(Approval::Edits, &rules, &[]);
    let allowed = r#"
        cargo test
        cargo  "test" --all 2>&1 | tail -5
        cd src && RUST_BACKTRACE=1 timeout 60 cargo test
        cargo test > log
        make && git commit -m "$(cat <<'END'⏎it's (done)⏎END⏎)"
        npm run test:unit
        tee .env
        cp ../outside .
        git checkout main
        sed -i /a/d a
        a && b"#;
    expect(&policy, "runs", allowed);
    let asked = r#"
        cargo testify
        cargo build
        gitleaks
        make install
        npm run test --evil
        ./cargo test
        cargo test; touch x
        cargo test $(touch x)
        cargo test > ../log
        cargo test > .git/hooks/pre-commit
        cargo test > $FILE
        PATH=. cargo test
        sudo cargo test
        cd .. && cargo test
        cp .env copy
        cp "$PWD/.env" copy
        cp a ../copy
        cp a /termigo-test-copy
        cp a /termigo-test-folder/copy
        sed -i /a/d ../outside
        git checkout -- .
        git checkout a
        git push --force
        cp -r . copy
        cp a .git/config
        git tag v1
        a && b && c"#;
    expect(&policy, "asks", asked);
}

#[test]
fn deny_rules_hold_under_yolo_however_the_command_is_dressed() {
    let deny = ["Bash(rm:*)", "Bash(git push:*)", "Read(private/**)", "Edit(*.lock)"];
    let project = Project::new();
    let policy = project.policy(Approval::Yolo, &["Bash"], &deny);
    let denied = r#"
        rm a
        ls && /bin/rm a
        \rm a
        r''m a
        X=1 rm a
        sudo -u root env A=1 nice -n 5 rm a
        timeout -s KILL 5 rm a
        ls | xargs -n 1 rm
        find . -exec rm {} +
        bash -ec 'ls; rm a'
        eval rm a
        trap 'rm a' EXIT
        echo $(rm a)
        for f in *; do rm "$f"; done
        if true; then rm a; fi
        time rm a
        time -p { rm a; }
        case a in (b | c) ls ;; *) rm a;; esac
        f() { rm a; }
        function f { rm a; }
        for f do rm a; done
        x=(a $(rm a))
        echo "${x:-"$(rm a)"}"
        git -C . push origin
        cat private/plan
        cat PRIVATE/plan
        cd private && cat plan
        cat < src/../private/plan
        python3 private/plan
        cat priv*/*
        grep -r p .
        tar cf x.tar .
        echo > src/Cargo.lock
        sed -i s/a/b/ Cargo.lock"#;
    expect(&policy, "denied", denied);
    expect(&policy, "asks", "$cmd a\necho rm a | sh\ngit $verb\ncoproc rm a\n/bin/r? a\nbash -c \"$x\"");
    expect(
        &policy,
        "asks",
        "cat $PWD/private/plan\ncat p{r,x}ivate/*\nfind . -exec cat {} +\nls | xargs cat\necho > $f\ncd $d; cat plan",
    );
    expect(
        &policy,
        "runs",
        "rmdir x\ngit pushy\ntimeout 5 make rm\nfor f in *.rs; do wc \"$f\"; done\nbash script.sh\n\"$PWD\"/tool",
    );
}

#[test]
fn approval_all_asks_only_before_deleting_or_what_might() {
    let project = Project::new();
    let policy = project.policy(Approval::All, &["Bash(rm -rf target)"], &[]);
    expect(
        &policy,
        "runs",
        "make install > ../log\ncurl -s x | python3\ngit checkout -b x\ngit restore --staged a\nrm -rf target",
    );
    expect(
        &policy,
        "runs",
        "x=(a b)\nfor ((i=0; i<3; i++)); do ls; done\ncase $x in⏎a) ls;;⏎esac\nf() { ls; }\necho \"${a:-\"b\"}\"",
    );
    let asked = "git checkout a\ngit checkout HEAD x\nrm a\nsudo rm a\nsh -c 'unlink a'\nfind . -delete\nls | xargs rm\ngit clean -fd\ngit reset --hard\ngit checkout -- a\ngit push -f\n$x a";
    expect(&policy, "asks", asked);
}

#[test]
fn always_saves_a_rule_that_is_enough_and_no_wider_than_is_safe() {
    let project = Project::new();
    let cases: [(&str, &[&str]); 9] = [
        ("cargo test --all && npm run build", &["Bash(cargo test:*)", "Bash(npm run build:*)"]),
        ("python3 -c 'print(1)'", &["Bash(python3 -c 'print(1)')"]),
        ("python3 -m pytest -x", &["Bash(python3 -m pytest:*)"]),
        ("rm *", &["Bash(rm '*')"]),
        ("sudo make", &["Bash(sudo make)"]),
        ("cat .env", &["Read(./.env)"]),
        ("grep -r s .", &["Bash(grep -r s .)"]),
        ("rm $x", &[]),
        ("git tag v1", &[]),
    ];
    for (line, expected) in cases {
        let mut policy = project.policy(Approval::Edits, &[], &[]);
        let Verdict::Ask { rules, .. } = judge(&policy, line) else { panic!("{line} did not ask") };
        assert_eq!(rules.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
        policy.allow(&rules).unwrap();
        assert_eq!(matches!(judge(&policy, line), Verdict::Allow { .. }), !rules.is_empty(), "{line}");
        expect(&policy, "asks", "rm a");
    }
}

/// bash itself is the oracle. Every part is harmless, so that a miss costs only a file in the test's own folder.
#[test]
fn a_line_that_is_judged_to_only_read_changes_nothing_when_bash_runs_it() {
    const PARTS: &[&str] = &[
        "echo ", "echo ", "true ", "touch x ", "touch x", " ", "x", "'", "'", "\"", "\"", "\\", "\n", ";", "&&", "|",
        "#", "$", "$(", "(", ")", "`", "{", "}", ">", "<", "2", "&", "<<", "'E'", "E", "\nE\n", "$'", "=", "!",
    ];
    let project = Project::new();
    let policy = project.policy(Approval::Ask, &[], &[]);
    let listing = || fs::read_dir(&project.work).unwrap().count();
    let (before, mut ran) = (listing(), 0);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30_000 {
        let line: String =
            ["echo "].into_iter().chain((0..random.usize(2..9)).map(|_| *random.choice(PARTS).unwrap())).collect();
        if judge(&policy, &line) == (Verdict::Allow { read_only: true }) && line.contains("touch") {
            project.bash(&line);
            assert_eq!(listing(), before, "{line:?}");
            ran += 1;
        }
    }
    assert!(ran > 500, "{ran}");
}

#[test]
fn what_bash_expands_a_second_time_is_no_way_past_a_deny_rule() {
    let project = Project::new();
    let policy = project.policy(Approval::All, &[], &["Bash(touch:*)"]);
    expect(&policy, "asks", "echo hi >&'$(touch a)'\nprintf -v 'x[$(touch a)]' a\nread 'x[`touch a`]'");
    expect(&policy, "runs", "make >&log\nexport A='[$(b)]'");
}
