module ochre

go 1.23
