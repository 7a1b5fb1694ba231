#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The commands of a chat, which are llama-cli's and a few aliases.
namespace ochre::cli {

enum class ChatAction : uint8_t { send_message, show_help, exit, clear, regenerate, read_file, read_glob };

struct ChatCommand {
  ChatAction action;
  std::string argument;  // for `send_message`, the whole line
};

// A single line whose first word is a slash and letters is a command. An unknown one, or one with a missing or
// unexpected argument, is an Error.
ChatCommand parse_chat_command(const std::string& line);
bool is_known_chat_command(const std::string& line);
std::string format_chat_help();

// The text of the file of /read, or of the files of /glob, each under a heading with its path.
std::string read_attachments(const ChatCommand& command);

}  // namespace ochre::cli
