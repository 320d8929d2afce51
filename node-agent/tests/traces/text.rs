//! Writes JSON that is the same on every build: in ASCII, and with its keys in a fixed order.

use serde_json::Value;

/// `op` comes first, then the input, and `out` last.
pub(crate) fn line(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(",");
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| (*key != "op", *key == "out", *key == "body", *key));
            let fields = fields.iter().map(|(key, value)| format!("\"{key}\":{}", line(value)));
            format!("{{{}}}", list(fields.collect()))
        }
        Value::Array(items) => format!("[{}]", list(items.iter().map(line).collect())),
        Value::Number(number) => {
            assert!(number.as_f64().unwrap() <= 2_f64.powi(53), "{number} needs a string");
            number.to_string()
        }
        other => other.to_string().encode_utf16().map(escape).collect(),
    }
}

fn escape(unit: u16) -> String {
    match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    }
}

/// Sets the fields of `patch` in `target`. A null removes its field.
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    let target = target.as_object_mut().unwrap();
    for (key, value) in patch.as_object().unwrap() {
        match value {
            Value::Null => target.remove(key),
            _ => target.insert(key.clone(), value.clone()),
        };
    }
}
