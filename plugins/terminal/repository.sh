# Turns an image's /testbed into a task's start, with nothing left that holds the fix. It is given:
#   id, base_commit   the row's
#   is_a_clone        not empty if /testbed is the user's own clone, which has all its history
#   patch_is          bug (SWE-smith) or fix (SWE-bench)
#   role              agent or grader
#   packages, changed, test_files   arrays: the packages and files that the patch touches, and the files of the tests
#   hidden            an array: the test files that the agent does not get
# and /.task/patch and /.task/test_patch.

set -e
fail() { echo "$1" >&2; exit 1; }
git() { command git -c safe.directory='*' -c user.name=task -c user.email=task@localhost "$@"; }
has() { git cat-file -e "$1^{commit}" 2>/dev/null; }
type -P git >/dev/null || fail "its image has no git"
cd /testbed 2>/dev/null && [[ $(ls -A) ]] || fail "its image has no repository in /testbed"
[[ -e .git ]] || git init -q
first=$(git rev-list --max-parents=0 HEAD 2>/dev/null | head -n 1)

if [[ $patch_is == bug ]]; then
    branch=$(git for-each-ref --format='%(refname)' "refs/heads/$id" "refs/remotes/*/$id" | head -n 1)
    if [[ $branch ]]; then
        git checkout -q -f "$branch"
        for file in "${test_files[@]}"; do [[ -e $file ]] || git checkout -q "$branch~1" -- "$file"; done
    else
        git apply --whitespace=nowarn /.task/patch || fail "its patch does not apply to the image's /testbed"
    fi
    mend=(-R) spoil=()
else
    [[ -z $is_a_clone || -z $base_commit ]] || has "$base_commit" || fail "its clone has no commit $base_commit"
    # SWE-bench's images add one commit, with what the installation changed.
    if has "$base_commit" && [[ $(git log -1 --format=%s) != SWE-bench ]]; then
        [[ $(git rev-parse HEAD) == "$base_commit" ]] || git checkout -q -f "$base_commit"
    fi
    mend=() spoil=(-R)
fi

# Other copies: of the packages, of the history, and of any file as the fix leaves it.
git apply --whitespace=nowarn "${mend[@]}" /.task/patch || fail "its patch does not apply to the image's /testbed"
wanted=(-name '*.git')
for name in "${packages[@]}"; do wanted+=(-o -name "$name" -o -name "$name.py" -o -iname "$name-[0-9]*"); done
for file in "${changed[@]}"; do wanted+=(-o -name "${file##*/}"); done
is_a_copy() {
    local name file
    for name in "${packages[@],,}"; do
        case ${1,,} in
            *-packages/"$name" | *-packages/"$name".py | *.egg/"$name") return ;;
            */_vendor/"$name" | */build/lib*/"$name") return ;;
            */"$name"-[0-9]*.whl | */"$name"-[0-9]*.tar.gz | */"$name"-[0-9]*.zip | */"$name"-[0-9]*.egg) return ;;
        esac
    done
    [[ $1 == /testbed/* ]] && return 1
    [[ $1 == *.git && $first ]] && git --git-dir "$1" cat-file -e "$first" 2>/dev/null && return
    for file in "${changed[@]}"; do
        [[ ${1##*/} == "${file##*/}" && -s $file ]] && cmp -s "$1" "$file" && return
    done
    return 1
}
while IFS= read -r -d '' path; do
    if is_a_copy "$path"; then
        rm -rf "$path" "${path%/*}/__pycache__/$(basename "$path" .py)".*.pyc 2>/dev/null || true
    fi
done < <(find / \( -path /proc -o -path /sys -o -path /dev \) -prune -o \( "${wanted[@]}" \) -print0 2>/dev/null)
git apply --whitespace=nowarn "${spoil[@]}" /.task/patch
rm -rf ~/.cache/pip ~/.cache/uv .pytest_cache
find . -name __pycache__ -prune -exec rm -rf {} +

if [[ $role == agent ]]; then
    rm -f -- "${hidden[@]}"
elif [[ -s /.task/test_patch ]]; then
    git apply --whitespace=nowarn /.task/test_patch || fail "its test_patch does not apply"
fi
rm -rf .git /.task
git init -q
git config user.name agent
git config user.email agent@localhost
git add -A
git commit -q --no-verify -m "Start"
