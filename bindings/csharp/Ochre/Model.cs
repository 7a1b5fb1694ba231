using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;
using static Ochre.Native;

namespace Ochre;

public enum ErrorKind { Invalid = 1, TooLong, Busy, Cancelled, Memory, Failed }

public sealed class OchreException(ErrorKind kind, string message) : Exception(message)
{
    public ErrorKind Kind { get; } = kind;
}

/// <summary>A GPU or the CPU. An unusable one has a problem, and no name.</summary>
public sealed record Device(
    string Name, string Description, string Target, string Problem, ulong MemoryBytes, ulong FreeBytes)
{
    /// <summary>The usable GPUs, the CPU, then the unusable GPUs.</summary>
    public static IReadOnlyList<Device> List()
    {
        using var list = Checked(ochre_list_devices(out var first), first);
        var devices = new List<Device>();
        for (var d = list.Read<Native.Device>(); ; d = Marshal.PtrToStructure<Native.Device>(d.Next))
        {
            devices.Add(new(Text(d.Name), Text(d.Description), Text(d.Target), Text(d.Problem), d.MemoryBytes, d.FreeBytes));
            if (d.Next == 0) return devices;
        }
    }
}

public enum EventKind { Text = 1, Reasoning, ToolCall, End }

/// <summary>One step of an answer. The text of a tool call is its arguments.</summary>
public sealed record Event(
    EventKind Kind, int Choice, string Text, string ToolName, string CallId, string FinishReason, int PromptTokens,
    int GeneratedTokens);

/// <summary>
/// A GGUF file in memory. Threads may share it, and their answers are then decoded together.
/// A request is any object that serialises to the fields of the HTTP route.
/// </summary>
public sealed class Model : IDisposable
{
    const uint ParseSpecial = 2;
    const int WaitMilliseconds = 50; // between looks at the cancellation token

    readonly Handle handle;

    /// <summary>Takes the flags of `ochre serve` that concern a model.</summary>
    public Model(string path, params string[] flags)
    {
        if (flags.Append(path).Any(word => word.Contains('\0')))
            throw new OchreException(ErrorKind.Invalid, "a path or flag holds a zero byte");
        handle = Checked(ochre_load(path, flags, (nuint)flags.Length, out var model), model);
        var facts = handle.Read<Native.Model>();
        (Placement, Context, MaxSequenceLength) = (Text(facts.Placement), facts.Context, facts.MaxSequenceLength);
    }

    /// <summary>Devices, and the bytes on each.</summary>
    public string Placement { get; }
    public int Context { get; }
    /// <summary>Tokens in one request: the context, capped at the model's trained length.</summary>
    public int MaxSequenceLength { get; }

    public void Dispose() => handle.Dispose();

    public unsafe int[] Tokenize(string text)
    {
        var bytes = Encoding.UTF8.GetBytes(text);
        using var result = Checked(ochre_tokenize(handle, bytes, (nuint)bytes.Length, ParseSpecial, out var made), made);
        var tokens = result.Read<List>();
        return new Span<int>((void*)tokens.Items, (int)tokens.Count).ToArray();
    }

    public string Detokenize(int[] tokens)
    {
        using var result = Checked(ochre_detokenize(handle, tokens, (nuint)tokens.Length, out var made), made);
        var text = result.Read<List>();
        return Marshal.PtrToStringUTF8(text.Items, (int)text.Count);
    }

    /// <summary>/v1/embeddings. Gives one row for each input.</summary>
    public unsafe float[][] Embed(object request)
    {
        using var result = Checked(ochre_embed(handle, null, JsonSerializer.Serialize(request), out var made), made);
        var rows = result.Read<Embeddings>();
        return [.. new Span<float>((void*)rows.Values, (int)(rows.Count * rows.Width)).ToArray().Chunk((int)rows.Width)];
    }

    /// <summary>/v1/completions. Leaving the loop cancels the answer, and so does the token.</summary>
    public IEnumerable<Event> Generate(object request, CancellationToken cancellation = default) =>
        Follow(() => Checked(ochre_generate(handle, null, JsonSerializer.Serialize(request), out var made), made), cancellation);

    /// <summary>/v1/chat/completions, and otherwise like Generate.</summary>
    public IEnumerable<Event> Chat(object request, CancellationToken cancellation = default) =>
        Follow(() => Checked(ochre_chat(handle, null, JsonSerializer.Serialize(request), out var made), made), cancellation);

    static IEnumerable<Event> Follow(Func<Handle> start, CancellationToken cancellation)
    {
        using var stream = start();
        while (true)
        {
            cancellation.ThrowIfCancellationRequested();
            using var next = Checked(ochre_next(stream, WaitMilliseconds, out var made), made);
            if (next.IsInvalid) yield break;
            var e = next.Read<Native.Event>();
            if (!Enum.IsDefined((EventKind)e.Kind)) continue;
            yield return new((EventKind)e.Kind, e.Choice, Marshal.PtrToStringUTF8(e.Text, (int)e.TextBytes),
                Text(e.ToolName), Text(e.CallId), Text(e.FinishReason), e.PromptTokens, e.GeneratedTokens);
        }
    }
}
