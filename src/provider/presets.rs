//! The known vendors, one row each. Without a configured model, the first that has a key is used.

use crate::protocol::{
    Protocol::{self, Chat, Gemini, Messages, Responses},
    Upload,
};

pub struct Preset {
    pub name: &'static str,
    pub protocol: Protocol,
    pub base_url: &'static str,
    /// Empty for a local server and a subscription, which need no key.
    pub key_variable: &'static str,
    /// Empty where the server is asked what it has.
    pub default_model: &'static str,
    pub quirks: Quirks,
}

#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    pub effort: EffortStyle,
    /// The name of the output limit, instead of `max_tokens`.
    pub max_completion_tokens: bool,
    /// An output limit to send where the server's own default is too low to write a file.
    pub output_limit: Option<u64>,
    pub no_stream_options: bool,
    /// Every assistant message must have the field, even if empty.
    pub always_reasoning_content: bool,
    /// Call ids are exactly nine letters and digits.
    pub short_call_ids: bool,
    pub no_user_after_tool: bool,
    /// Claude models cache only what carries a `cache_control` mark.
    pub marks_claude_cache: bool,
    /// Thinking is tied to the prefix that it was made under.
    pub binds_thinking: bool,
    /// Where a key can be checked, if the list of models needs none.
    pub key_check_path: Option<&'static str>,
    /// It takes no key, only `termigo login`.
    pub is_subscription: bool,
    /// The smallest that the vendor documents, and that stores nothing.
    pub upload: Upload,
}

#[derive(Clone, Copy, Debug)]
pub enum EffortStyle {
    /// `reasoning_effort`
    Flat,
    /// `reasoning: {effort}`
    Nested,
    /// `thinking: {type}` as well as `reasoning_effort`
    Switched,
}

pub const PLAIN: Quirks = Quirks {
    effort: EffortStyle::Flat,
    max_completion_tokens: false,
    output_limit: None,
    no_stream_options: false,
    always_reasoning_content: false,
    short_call_ids: false,
    no_user_after_tool: false,
    marks_claude_cache: false,
    binds_thinking: false,
    key_check_path: None,
    is_subscription: false,
    upload: Upload::Plain,
};

const ANTHROPIC: Quirks = Quirks { binds_thinking: true, ..PLAIN };
const NEW_LIMIT: Quirks = Quirks { max_completion_tokens: true, ..PLAIN };
const CHAINED: Quirks = Quirks { upload: Upload::WebSocket, ..PLAIN };
const CEREBRAS: Quirks = Quirks { upload: Upload::Gzip, ..NEW_LIMIT };
const OPENROUTER: Quirks =
    Quirks { effort: EffortStyle::Nested, marks_claude_cache: true, key_check_path: Some("/key"), ..PLAIN };
const DEEPSEEK: Quirks = Quirks { effort: EffortStyle::Switched, always_reasoning_content: true, ..PLAIN };
const MISTRAL: Quirks = Quirks { short_call_ids: true, no_user_after_tool: true, no_stream_options: true, ..PLAIN };
const SUBSCRIPTION: Quirks = Quirks { is_subscription: true, ..PLAIN };
const MLX: Quirks = Quirks { output_limit: Some(8192), ..PLAIN };

const fn row(
    name: &'static str,
    protocol: Protocol,
    base_url: &'static str,
    key_variable: &'static str,
    default_model: &'static str,
    quirks: Quirks,
) -> Preset {
    Preset { name, protocol, base_url, key_variable, default_model, quirks }
}

#[rustfmt::skip]
pub const PRESETS: &[Preset] = &[
    row("anthropic", Messages, "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-opus-5-5", ANTHROPIC),
    row("openai", Responses, "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol", CHAINED),
    row("gemini", Gemini, "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY", "gemini-4-argon", PLAIN),
    row("openrouter", Chat, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "moonshotai/kimi-k2.7-code", OPENROUTER),
    row("xai", Responses, "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.7", CHAINED),
    row("deepseek", Chat, "https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-v4-pro", DEEPSEEK),
    row("mistral", Chat, "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest", MISTRAL),
    row("groq", Chat, "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b", NEW_LIMIT),
    row("cerebras", Chat, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "gpt-oss-120b", CEREBRAS),
    row("chatgpt", Responses, "https://api.openai.com/v1", "", "gpt-6.2-sol", SUBSCRIPTION),
    row("copilot", Chat, "https://api.githubcopilot.com", "", "", SUBSCRIPTION),
    row("ollama", Chat, "http://localhost:11434/v1", "", "", PLAIN),
    row("lmstudio", Chat, "http://localhost:1234/v1", "", "", PLAIN),
    row("llamacpp", Chat, "http://localhost:8080/v1", "", "", PLAIN),
    row("mlx", Chat, "http://localhost:8080/v1", "", "", MLX),
];
