//! What to ask the compiler about a header.

use crate::compiler::Compiler;
use crate::{Error, Field};

/// What `__builtin_classify_type` gives for `float` and `double`.
const REAL_CLASS: u64 = 8;

/// A struct as the C compiler lays it out.
#[derive(Debug, PartialEq)]
pub(crate) struct Shape {
    pub size: u64,
    pub align: u64,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Member {
    Missing,
    /// A bit-field, where a whole field was asked for.
    BitField,
    /// Where a bit-field was asked for. `first` counts from the struct's lowest bit.
    Bits {
        first: u64,
        width: u64,
    },
    /// `align` is that of its type, which it has unless it is packed.
    At {
        offset: u64,
        size: u64,
        align: u64,
        float: bool,
    },
}

/// An expression for a member, which is never evaluated.
fn access(c_type: &str, member: &str) -> String {
    format!("(({c_type} *)0)->{member}")
}

pub(crate) fn type_of_member(c_type: &str, member: &str) -> String {
    format!("__typeof__({})", access(c_type, member))
}

/// Compiles only for a complete type, and not for a variable of that name.
fn size_of(c_type: &str) -> String {
    format!("sizeof(*({c_type} *)0)")
}

pub(crate) fn is_big_endian(compiler: &Compiler) -> Result<bool, Error> {
    let question = "__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__";
    Ok(compiler.evaluate(&[question.into()])?.get(question) == Some(&1))
}

/// The first type of each list that the header defines.
pub(crate) fn types<'a>(
    compiler: &Compiler,
    lists: &[&'a [String]],
) -> Result<Vec<Option<&'a str>>, Error> {
    let mut found = vec![None; lists.len()];
    for rank in 0..lists.iter().map(|list| list.len()).max().unwrap_or(0) {
        let open = lists.iter().zip(&mut found).filter(|(_, found)| found.is_none());
        let open: Vec<_> =
            open.filter_map(|(list, found)| Some((list.get(rank)?, found))).collect();
        let questions: Vec<_> = open.iter().map(|(c_type, _)| size_of(c_type)).collect();
        let values = compiler.evaluate(&questions)?;
        for (c_type, found) in open {
            *found = values.contains_key(&size_of(c_type)).then_some(c_type.as_str());
        }
    }
    Ok(found)
}

pub(crate) fn constants(compiler: &Compiler, names: &[&str]) -> Result<Vec<Option<i128>>, Error> {
    // The `|` refuses a fraction or a string, which a cast would turn into some integer.
    let ask = |name: &&str| [format!("({name}) | 0"), format!("({name}) < 0")];
    let values = compiler.evaluate(&names.iter().flat_map(ask).collect::<Vec<_>>())?;
    let value = |[bits, negative]: [String; 2]| {
        let bits = *values.get(&bits)?;
        Some(if *values.get(&negative)? == 1 { bits.cast_signed().into() } else { bits.into() })
    };
    Ok(names.iter().map(ask).map(value).collect())
}

/// A type, and an initialiser that sets each bit of one member and no other.
fn with_ones(c_type: &str, member: &str) -> String {
    let ones = format!("TRANSOM_ONES({})", access(c_type, member));
    let contents = member.rsplit('.').fold(ones, |inner, name| format!("{{ .{name} = {inner} }}"));
    format!("{c_type}, {contents}")
}

fn bits_set_in(image: &[u8]) -> Option<Member> {
    let is_set = |bit: &u64| image[*bit as usize / 8] >> (bit % 8) & 1 == 1;
    let mut set = (0..8 * image.len() as u64).filter(is_set);
    Some(Member::Bits { first: set.next()?, width: 1 + set.count() as u64 })
}

/// Measures each type, and the members that stand for these fields.
pub(crate) fn shapes(
    compiler: &Compiler,
    types: &[(&str, &[(&Field, String)])],
) -> Result<Vec<Option<Shape>>, Error> {
    let ask_type = |c_type: &str| [size_of(c_type), format!("TRANSOM_ALIGNOF({c_type})")];
    let ask_member = |c_type: &str, member: &str| {
        [
            format!("__builtin_offsetof({c_type}, {member})"),
            format!("sizeof({})", access(c_type, member)),
            format!("TRANSOM_ALIGNOF({})", type_of_member(c_type, member)),
            // Of these, only this one compiles for a bit-field.
            format!("__builtin_classify_type({} + 0)", access(c_type, member)),
        ]
    };
    let (mut questions, mut bit_fields) = (Vec::new(), Vec::new());
    for &(c_type, members) in types {
        questions.extend(ask_type(c_type));
        for (field, member) in members {
            match field.is_bits() {
                true => bit_fields.push(with_ones(c_type, member)),
                false => questions.extend(ask_member(c_type, member)),
            }
        }
    }
    let (values, images) = (compiler.evaluate(&questions)?, compiler.images(&bit_fields)?);
    let value = |question: String| values.get(&question).copied();

    let bits = |c_type, member| {
        let image = images.get(&with_ones(c_type, member));
        image.and_then(|image| bits_set_in(image)).unwrap_or(Member::Missing)
    };
    let whole = |c_type, member| match ask_member(c_type, member).map(value) {
        // A flexible array has an offset and no size.
        [Some(offset), size, align, class] => Member::At {
            offset,
            size: size.unwrap_or(0),
            align: align.unwrap_or(1),
            float: class == Some(REAL_CLASS),
        },
        [None, None, _, Some(_)] => Member::BitField,
        [None, ..] => Member::Missing,
    };
    let shapes = types.iter().map(|(c_type, members)| {
        let [size, align] = ask_type(c_type).map(value);
        let members = members.iter().map(|(field, name)| match field.is_bits() {
            true => bits(c_type, name),
            false => whole(c_type, name),
        });
        Some(Shape { size: size?, align: align?, members: members.collect() })
    });
    Ok(shapes.collect())
}
