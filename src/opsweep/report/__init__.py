"""The report page and the campaign's summary, from each study's section and ledger."""
