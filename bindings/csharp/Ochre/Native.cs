using System.Runtime.InteropServices;

namespace Ochre;

/// <summary>An object of the library, which is freed with this.</summary>
internal sealed class Handle() : SafeHandle(0, true)
{
    public override bool IsInvalid => handle == 0;

    public T Read<T>() where T : struct => Marshal.PtrToStructure<T>(handle);

    protected override bool ReleaseHandle()
    {
        Native.ochre_free(handle);
        return true;
    }
}

/// <summary>include/ochre.h. A struct may leave out its last fields, since the library allocates it.</summary>
internal static partial class Native
{
    const string Library = "libochre.so.1";
    const StringMarshalling Utf8 = StringMarshalling.Utf8;

    public record struct Error(nuint Size, int Kind, nint Message);
    public record struct Device(
        nuint Size, nint Next, nint Name, nint Description, nint Target, nint Problem, ulong MemoryBytes, ulong FreeBytes);
    public record struct Model(nuint Size, nint Placement, ulong Parameters, int Context, int Slots,
        int Vocabulary, int EmbeddingWidth, int CanChat, int UsesGpu, int MaxSequenceLength);
    // Tokens, and bytes.
    public record struct List(nuint Size, nint Items, nuint Count);
    public record struct Embeddings(nuint Size, nint Values, nuint Count, nuint Width);
    public record struct Event(
        nuint Size, int Kind, int Choice, nint Text, nuint TextBytes, nint ToolName, nint CallId, nint FinishReason,
        int PromptTokens, int CachedTokens, int GeneratedTokens);

    [LibraryImport(Library)]
    public static partial void ochre_free(nint address);
    [LibraryImport(Library)]
    public static partial Handle ochre_list_devices(out Handle first);
    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Handle ochre_load(string path, string[] flags, nuint count, out Handle model);
    [LibraryImport(Library)]
    public static partial Handle ochre_tokenize(Handle model, byte[] text, nuint bytes, uint options, out Handle tokens);
    [LibraryImport(Library)]
    public static partial Handle ochre_detokenize(Handle model, int[] tokens, nuint count, out Handle text);
    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Handle ochre_embed(Handle model, string? text, string request, out Handle embeddings);
    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Handle ochre_generate(Handle model, string? text, string request, out Handle stream);
    [LibraryImport(Library, StringMarshalling = Utf8)]
    public static partial Handle ochre_chat(Handle model, string? text, string request, out Handle stream);
    [LibraryImport(Library)]
    public static partial Handle ochre_next(Handle stream, int timeoutMilliseconds, out Handle next);

    public static string Text(nint text) => Marshal.PtrToStringUTF8(text)!;

    /// <summary>Returns the result of a call, or throws its error.</summary>
    public static Handle Checked(Handle error, Handle result)
    {
        using (error)
        {
            if (error.IsInvalid) return result;
            var failure = error.Read<Error>();
            throw new OchreException((ErrorKind)failure.Kind, Text(failure.Message));
        }
    }
}
