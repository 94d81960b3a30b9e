# Prints what rustdoc's pages declare, one line for each item or member, after the item's path.
# A record is one HTML tag and the text up to the next.

BEGIN { RS = "<" }

function plain(text) {
    gsub(/&lt;/, "<", text); gsub(/&gt;/, ">", text)
    gsub(/&quot;/, "\"", text); gsub(/&#39;/, "'", text); gsub(/&amp;/, "\\&", text)
    gsub(/ⓘ/, "", text); gsub(/[ \n]+/, " ", text)
    gsub(/\( /, "(", text); gsub(/, \)/, ")", text)
    sub(/^ /, "", text); sub(/[ ,]+$/, "", text)
    return text
}

function declaration(text,    parts, count, i) {
    # A trait's members have headings of their own.
    if (FILENAME ~ /\/trait\./) sub(/\{.*/, "", text)
    if (FILENAME ~ /\/enum\./) {
        gsub(/\n        +|\n    }/, " &", text); gsub(/ \n +/, " ", text)
        sub(/\{/, "", text); sub(/}$/, "", text)
        count = split(text, parts, /\n    /)
        for (i = 1; i <= count; i++) if (plain(parts[i]) != "") print item ": " plain(parts[i])
    } else {
        print item ": " plain(text)
    }
}

# A trait without arguments or bounds joins the item's one line of such.
function heading(text,    trait) {
    text = plain(text)
    trait = text
    sub(/^impl(<[^>]*>)? /, "", trait); sub(/ for .*/, "", trait)
    # Zerocopy's derives repeat the fields, under names that the compiler makes up.
    if (trait ~ /^((Try)?FromBytes|FromZeros|IntoBytes|Immutable|KnownLayout|Unaligned)$/)
        sub(/ where .*/, "", text)
    if (text ~ /^type PointerMetadata /) return
    if (text !~ /^impl/) {
        print item ": " (section ~ /^required/ ? "required " : "") text
    } else if (trait ~ /^!?(Freeze|UnsafeUnpin|(Ref)?UnwindSafe|StructuralPartialEq)$/) {
        return
    } else if (text ~ ("^impl(<['a-z, ]*>)? !?[A-Za-z]+ for " name "(<[^>]*>)?$")) {
        traits = traits " " trait
    } else if (text != "impl " name) {
        print item ": " text
    }
}

function finish() {
    if (traits != "") print item ": implements" traits
    traits = ""
}

FNR == 1 {
    finish()
    item = FILENAME
    sub(/\/index\.html$|\.html$/, "", item); sub(/\/[a-z]+\./, "/", item); gsub(/\//, "::", item)
    name = item
    sub(/.*::/, "", name)
    section = closing = ""
}

{
    tag = substr($0, 1, index($0, ">") - 1)
    if (tag ~ /^h2 id="/) section = substr(tag, 8)
    if (tag ~ /^section /) of_trait = tag ~ /trait-impl/ && tag !~ /associatedtype/
    wanted = !of_trait && section !~ /^(variants|deref-methods|blanket|implementors|synthetic-implementors)/

    if (closing == "") {
        text = ""
        if (tag == "pre class=\"rust item-decl\"") closing = "/pre"
        if (tag ~ /^dt id="reexport/) closing = "/dt"
        if (tag ~ /^h[34] class="code-header"/ && wanted) closing = "/" substr(tag, 1, 2)
    } else if (tag == closing) {
        if (closing ~ /^\/h/) heading(text); else declaration(text)
        closing = ""
    }
    if (tag ~ /^summary/) folded = 1
    if (tag ~ /^(\/summary|section )/) folded = 0
    if (closing != "" && !folded) text = text (tag ~ /^\/?div/ ? " " : "") substr($0, length(tag) + 2)
}

END { finish() }
