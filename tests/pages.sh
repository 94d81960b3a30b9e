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
