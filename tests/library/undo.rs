//! Any changes to a tree are undone, and redone, to the byte, mode and link.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use fastrand::Rng;
use termigo::checkpoint::{Checkpoints, Reach, Way};

type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

fn read(folder: &Path, tree: &mut Tree) {
    for entry in fs::read_dir(folder).unwrap().flatten() {
        let (path, metadata) = (entry.path(), entry.metadata().unwrap());
        let link = fs::read_link(&path).map(|target| target.as_os_str().as_bytes().to_vec());
        tree.insert(path.clone(), (metadata.mode(), link.or_else(|_| fs::read(&path)).unwrap_or_default()));
        if metadata.is_dir() {
            read(&path, tree);
        }
    }
}

fn tree(root: &Path) -> Tree {
    let mut tree = Tree::new();
    read(root, &mut tree);
    tree
}

/// From few names, so that changes meet.
fn some_path(root: &Path, random: &mut Rng) -> PathBuf {
    const NAMES: [&[u8]; 6] = [b"a", b"A", b"b c", b"-n\n", b"\xff", b".d"];
    (0..random.usize(1..=3))
        .fold(root.into(), |path, _| path.join(OsStr::from_bytes(NAMES[random.usize(..NAMES.len())])))
}

/// Often of the same size as what it replaces.
fn some_content(random: &mut Rng) -> Vec<u8> {
    (0..[0, 3, 3, 3, 4087, 4088, 40_000][random.usize(..7)]).map(|_| random.u8(..4)).collect()
}

fn change(root: &Path, random: &mut Rng) {
    let (path, other) = (some_path(root, random), some_path(root, random));
    let _ = match random.u32(..10) {
        0 | 1 => fs::create_dir_all(path),
        2 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(path)),
        3 => fs::rename(path, other),
        4 => symlink(other.strip_prefix(root).unwrap(), path),
        5 => fs::hard_link(other, path),
        6 if path.is_dir() => {
            fs::set_permissions(path, Permissions::from_mode([0o700, 0o750, 0o1777][random.usize(..3)]))
        }
        6 => fs::set_permissions(path, Permissions::from_mode([0o400, 0o600, 0o755][random.usize(..3)])),
        _ => fs::write(path, some_content(random)),
    };
}

/// Returns its key.
async fn turn(checkpoints: &Checkpoints, root: &Path, random: &mut Rng) -> String {
    let key = checkpoints.begin().unwrap();
    for _ in 0..random.usize(1..5) {
        let file = random.bool().then(|| termigo::platform::files::resolve(&some_path(root, random)));
        let reach = Reach { paths: Vec::from_iter(file.clone()), is_anywhere: file.is_none(), may_move: false };
        checkpoints.before(reach, Default::default()).await.unwrap();
        match file {
            Some(file) => {
                let _ = fs::create_dir_all(file.parent().unwrap());
                let _ = termigo::platform::files::Staged::new(&file, &some_content(random), 0o644)
                    .and_then(|staged| staged.commit());
            }
            None => (0..random.usize(..12)).for_each(|_| change(root, random)),
        }
        checkpoints.after(random.u32(..4) == 0).await.unwrap();
    }
    checkpoints.end().await.unwrap();
    key
}

async fn take_back(checkpoints: &Checkpoints, keys: &[String]) -> String {
    let key = checkpoints.begin().unwrap();
    let plan = checkpoints.plan(keys.to_vec(), Way::Back).await.unwrap();
    let outcome = checkpoints.carry_out(plan).await.unwrap();
    checkpoints.end().await.unwrap();
    assert!(outcome.held_up.is_empty() && outcome.failed.is_empty(), "{outcome:?}");
    key
}

#[tokio::test]
async fn any_sequence_of_changes_is_undone_and_redone() {
    for seed in 0..std::env::var("TERMIGO_TEST_ROUNDS").map_or(60, |rounds| rounds.parse().unwrap()) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let home = folder.path().canonicalize().unwrap();
        let root = home.join("work");
        fs::create_dir(&root).unwrap();
        (0..60).for_each(|_| change(&root, &mut random));
        let checkpoints = Checkpoints::new(&home, &root, 512 << 20, Arc::new(|_| true), Rc::default());
        let (mut trees, mut keys) = (vec![tree(&root)], Vec::new());
        for _ in 0..3 {
            keys.push(turn(&checkpoints, &root, &mut random).await);
            trees.push(tree(&root));
        }
        let back_to = random.usize(..3);
        let undo = take_back(&checkpoints, &keys[back_to..]).await;
        assert!(tree(&root) == trees[back_to], "seed {seed}: undo");
        take_back(&checkpoints, &[undo]).await;
        assert!(tree(&root) == trees[3], "seed {seed}: redo");
        for (key, wanted) in keys.iter().zip(&trees).rev() {
            take_back(&checkpoints, std::slice::from_ref(key)).await;
            assert!(tree(&root) == *wanted, "seed {seed}: one by one");
        }
    }
}
