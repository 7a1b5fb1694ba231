// Shows each part of the binding: Example MODEL QUESTION [FLAGS]
using Ochre;

if (args is not [var path, var question, .. var flags])
{
    Console.Error.WriteLine("usage: Example MODEL QUESTION [FLAGS]");
    return 1;
}
try
{
    foreach (var device in Device.List()) Console.WriteLine($"device: {device.Name}{device.Problem}");
    using var model = new Model(path, flags);

    var tokens = model.Tokenize(question);
    Console.WriteLine($"{tokens.Length} tokens: {model.Detokenize(tokens)}");
    var row = model.Embed(new { input = question })[0];
    Console.WriteLine($"{row.Length} numbers, from {row[0]:F4}");

    var messages = new[] { new { role = "user", content = question } };
    foreach (var step in model.Chat(new { messages, temperature = 0, max_tokens = 200 }))
    {
        if (step.Kind == EventKind.Text) Console.Write(step.Text);
        if (step.Kind == EventKind.End) Console.WriteLine($"\n[{step.FinishReason} after {step.GeneratedTokens} tokens]");
    }
    return 0;
}
catch (OchreException error)
{
    Console.Error.WriteLine($"error: {error.Message}");
    return 1;
}
