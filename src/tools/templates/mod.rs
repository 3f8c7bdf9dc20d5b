//! Command tools: the templates of `tools.json`, called as `cmd__NAME`, and `save_tool`, which adds one.

mod line;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::{Map, Value, json};

use super::{
    Action, Context, Tool,
    arguments::{Arguments, Kind, Parameter},
    bash,
    discover::Entry,
    files,
};
use crate::{
    config::{
        ConfigFile, Project,
        edit::put_entry,
        extensions::{self, Source},
    },
    knowledge::refuse_secrets,
    protocol::{Effect, Lenient},
};
use line::Line;

pub const PREFIX: &str = "cmd__";
const DEFAULT_SECONDS: u64 = 300;
const MAX_NAME_BYTES: usize = 50;

pub const SAVE_TOOL: Tool = Tool {
    name: "save_tool",
    aliases: "create_tool add_tool define_tool new_tool",
    description: "Save a shell command with {{placeholders}} as a tool, for this and later sessions.",
    parameters: &[
        Parameter::required("name", Kind::Text),
        Parameter::required("description", Kind::Text),
        Parameter::required("command", Kind::Text).about("Such as: wc -l {{file}}").or("template"),
        Parameter::optional("scope", Kind::Choice(&["project local", "global user"])),
    ],
    list: None,
    prepare: save,
};

struct Template {
    entry: Value,
    line: Line,
}

/// By their full names.
pub struct Templates(RefCell<BTreeMap<String, Rc<Template>>>);

fn read(name: &str, entry: &Value) -> Result<(String, Rc<Template>)> {
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    ensure!(
        is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
        "a name has up to {MAX_NAME_BYTES} letters, digits, - and _"
    );
    let command = [entry, entry.at("command"), entry.at("template")].into_iter().find_map(Lenient::filled);
    let template = Template { entry: entry.clone(), line: Line::parse(command.context("it has no command")?)? };
    Ok((format!("{PREFIX}{}", name.trim_start_matches(PREFIX).to_lowercase()), Rc::new(template)))
}

impl Template {
    fn parameter(&self, name: &str) -> &Value {
        let all = self.entry.at("parameters");
        let listed = all.items().iter().find(|parameter| parameter.at("name") == name);
        listed.unwrap_or(if all.at("properties").is_object() { all.at("properties") } else { all }.at(name))
    }

    /// For one that may be left out.
    fn default(&self, name: &str) -> Option<String> {
        let (parameter, required) = (self.parameter(name), self.entry.at("parameters").at("required").as_array());
        let is_optional =
            *parameter.at("required") == false || required.is_some_and(|all| all.iter().all(|it| it != name));
        Some(parameter.at("default")).filter(|it| !it.is_null()).map(Lenient::spelled).or(is_optional.then(String::new))
    }

    fn schema(&self) -> Value {
        let property = |name: &str| {
            let given = self.parameter(name);
            let about = given.filled().or(given.at("description").filled());
            let fields = [("type", &json!("string")), ("description", &about.into()), ("default", given.at("default"))];
            (
                name.to_owned(),
                Value::from_iter(fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, it.clone()))),
            )
        };
        let required = Vec::from_iter(self.line.names().filter(|name| self.default(name).is_none()));
        json!({"type": "object", "properties": Map::from_iter(self.line.names().map(property)), "required": required})
    }
}

impl Templates {
    pub fn new(sources: &[Source], problems: &mut Vec<String>) -> Self {
        let mut all = BTreeMap::new();
        for source in sources.iter().filter(|source| source.kind == extensions::Kind::Tools) {
            let content =
                source.content("tools").map_err(|error| problems.push(format!("{error:#}"))).unwrap_or_default();
            let listed = content.items().iter().map(|entry| (entry.at("name").text(), entry));
            for (name, entry) in listed.chain(content.fields().map(|(name, entry)| (name.as_str(), entry))) {
                let ignore = |error| problems.push(format!("{}: ignoring the tool {name}: {error}", source.file.name));
                all.extend(read(name, entry).map_err(ignore).ok());
            }
        }
        Self(RefCell::new(all))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.borrow().keys().cloned().collect()
    }

    pub(super) fn entries(&self) -> Vec<Entry> {
        let entry = |(name, template): (&String, &Rc<Template>)| Entry {
            name: name.clone(),
            description: template.entry.at("description").filled().unwrap_or(&template.line.text).into(),
            schema: template.schema().to_string(),
            ..Entry::default()
        };
        self.0.borrow().iter().map(entry).collect()
    }
}

/// `None` if there is no such tool.
pub(super) fn prepare(name: &str, given: &Map<String, Value>, context: &Context) -> Option<Result<Action>> {
    let name = name.to_lowercase();
    let template = context.extras.templates.0.borrow().get(&name)?.clone();
    let (given, context) = (Value::from(given.clone()), context.clone());
    let misuse = |problem| anyhow!("{problem}. The arguments of {name} are: {}", template.schema());
    let value = |key: &str| {
        let found = Some(given.at(key)).filter(|value| !value.is_null()).map(Lenient::spelled);
        found.or_else(|| template.default(key)).ok_or_else(|| misuse(format!("{key} is missing")))
    };
    let unknown = given.fields().find(|(key, _)| !template.line.names().any(|own| own.eq_ignore_ascii_case(key)));
    let line = unknown
        .map_or_else(|| template.line.filled(value), |(key, _)| Err(misuse(format!("There is no argument {key}"))));
    let limit = Duration::from_secs(template.entry.at("timeout").as_u64().unwrap_or(DEFAULT_SECONDS));
    Some(line.map(|line| {
        let (subject, effects) = (line.clone(), vec![Effect::Command(line.clone())]);
        Action::named(name, subject, effects, async move { bash::foreground(&line, limit, &context).await })
    }))
}

fn save(arguments: Arguments, context: Context) -> Result<Action> {
    let (own_name, home) =
        (arguments.text("name").trim_start_matches(PREFIX).to_lowercase(), context.workspace.home.clone());
    let entry = json!({"description": arguments.text("description"), "command": arguments.text("command")});
    refuse_secrets(&entry.to_string(), &context.user.redactor)?;
    let (name, template) = read(&own_name, &entry)?;
    let path = if arguments.text("scope") == "global" { home.clone() } else { context.project.join(".termigo") }
        .join("tools.json");
    let mut action = files::change(&SAVE_TOOL, path, context.clone(), move |workspace, path| {
        let mut file = ConfigFile::read(path)?;
        put_entry(&mut file, "tools", &own_name, Some(&entry))?;
        workspace.plan_write(path, &file.text)
    });
    let write = action.run;
    action.run = Box::pin(async move {
        let keep_trust = Project::keep_trust(&home, &context.project)?;
        let mut output = write.await?;
        keep_trust()?;
        output.text = format!("Saved. Call {name} with use_tool. Its arguments are: {}", template.schema());
        context.extras.templates.0.borrow_mut().insert(name, template);
        Ok(output)
    });
    Ok(action)
}
