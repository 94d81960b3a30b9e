# shellcheck shell=bash
# Reads the blocks of code in the manual's pages.

# each_block PAGE COMMAND...: runs `COMMAND... LANGUAGE TEXT` for each block, in this shell.
each_block() {
    local line language='' text
    while IFS= read -r line <&3; do
        case $language:$line in
        :'```'?*) language=${line#'```'} text='' ;;
        :*) ;;
        *:'```')
            "${@:2}" "$language" "${text%$'\n'}"
            language=''
            ;;
        *) text+=$line$'\n' ;;
        esac
    done 3<"$1"
}

# save_block LANGUAGE TEXT: writes a block to the file that its first line names, unless it is a
# session at a console or a picture.
save_block() {
    local file
    case $1 in
    console | text) ;;
    *) read -r _ file _ <<<"$2" && printf '%s\n' "$2" >"$file" ;;
    esac
}

# Runs the command that follow_console has gathered, if there is one.
run_gathered() {
    [ -n "$command" ] || return 0
    local status=0 pattern rest output
    echo "\$ $command"
    output=$(mktemp)
    eval "$command" >"$output" 2>&1 </dev/null || status=$?
    rest=$(cat "$output")
    rm "$output"
    [ -z "$rest" ] || echo "$rest"
    for pattern in "${expected[@]}"; do
        pattern=$(printf %q "$pattern")
        [[ $rest =~ ${pattern//.../[^$'\n']*}(.*) ]] || status=1
        rest=${BASH_REMATCH[1]:-}
    done
    [ $status = 0 ] || { printf 'expected: %s\n' "${expected[@]}" >&2 && exit 1; }
    command='' expected=()
}

# follow_console TEXT: each command must succeed and print the lines below it, in which `...` stands
# for anything.
follow_console() {
    local line command='' expected=()
    while IFS= read -r line; do
        case $line in
        '$ '*) run_gathered && command=${line#'$ '} ;;
        '') ;;
        *) if [[ $command = *\\ ]]; then command+=$'\n'$line; else expected+=("$line"); fi ;;
        esac
    done <<<"$1"
    run_gathered
}

# need_rustup_for TARGET: where rustup has no downloads, a page's `rustup target add` has `core` built
# from its source instead.
need_rustup_for() {
    # shellcheck disable=SC2317 # The pages call it.
    need_target "$1" || rustup() { export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=core; }
}
