Register-ArgumentCompleter -Native -CommandName ('PROGRAMS' -split ' ') -ScriptBlock {
    param([string] $typed, [System.Management.Automation.Language.CommandAst] $line, [int] $cursor)

    # Read from the syntax tree, so nothing that has been typed is run.
    [string[]] $words = foreach ($element in $line.CommandElements) {
        if ($element.Extent.StartOffset -ge $cursor) { break }
        $isText = $element -is [System.Management.Automation.Language.StringConstantExpressionAst]
        if ($isText) { $element.Value } else { $element.Extent.Text }
    }
    if (-not $typed) { $words += '' }

    $utf8 = [System.Text.UTF8Encoding]::new($false)
    $usual = [Console]::OutputEncoding
    try {
        $OutputEncoding = [Console]::OutputEncoding = $utf8
        [string[]] $found = $words | freshcred completions powershell --answer 2>$null
    } finally {
        [Console]::OutputEncoding = $usual
    }

    foreach ($candidate in $found) {
        $word, $help = $candidate -split "`t", 2
        $escaped = [System.Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($word)
        $inserted = if ($word -match '^[\w./\\=-]+$') { $word } else { "'$escaped'" }
        [System.Management.Automation.CompletionResult]::new($inserted, $word, 'ParameterValue', "$help ")
    }
}
