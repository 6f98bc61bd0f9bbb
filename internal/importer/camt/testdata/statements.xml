<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08">
<BkToCstmrStmt>
<GrpHdr><MsgId>MSG-0001</MsgId><CreDtTm>2026-01-16T02:00:00Z</CreDtTm></GrpHdr>
<Stmt>
  <Id>MSG-0001-A</Id><ElctrncSeqNb>007</ElctrncSeqNb><CreDtTm>2026-01-16T02:00:00Z</CreDtTm>
  <Acct><Id><IBAN>BH67BMAG00001299123456</IBAN></Id><Ccy>BHD</Ccy></Acct>
  <Bal><Tp><CdOrPrtry><Cd>PRCD</Cd></CdOrPrtry></Tp><Amt Ccy="BHD">10.50000</Amt><CdtDbtInd>DBIT</CdtDbtInd><Dt><Dt>2026-01-14</Dt></Dt></Bal>
  <Bal><Tp><CdOrPrtry><Cd>CLAV</Cd></CdOrPrtry></Tp><Amt Ccy="BHD">1</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-01-16</Dt></Dt></Bal>
  <Bal><Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp><Amt Ccy="BHD">87.625</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><DtTm>2026-01-15T23:59:59-05:00</DtTm></Dt></Bal>
  <Ntry>
    <Amt Ccy="BHD">100.125</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts>
    <BookgDt><Dt>2026-01-15</Dt></BookgDt><AcctSvcrRef>B1</AcctSvcrRef>
    <NtryDtls><TxDtls><Amt Ccy="USD">200.00</Amt></TxDtls><TxDtls><Amt Ccy="USD">66.00</Amt></TxDtls></NtryDtls>
    <AddtlNtryInf>Café &amp; Co</AddtlNtryInf>
  </Ntry>
  <Ntry><Amt Ccy="BHD">2</Amt><CdtDbtInd>DBIT</CdtDbtInd><RvslInd>true</RvslInd><Sts>BOOK</Sts></Ntry>
  <Ntry><Amt Ccy="BHD">999</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts><Cd>PDNG</Cd></Sts></Ntry>
</Stmt>
<Stmt>
  <Id>DAILY</Id>
  <Acct><Id><Othr><Id>JP:1180</Id></Othr></Id></Acct>
  <Bal><Tp><CdOrPrtry><Cd>OPBD</Cd></CdOrPrtry></Tp><Amt Ccy="JPY">500</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-01-15</Dt></Dt></Bal>
  <Bal><Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp><Amt Ccy="JPY">500</Amt><CdtDbtInd>CRDT</CdtDbtInd><Dt><Dt>2026-01-15</Dt></Dt></Bal>
</Stmt>
</BkToCstmrStmt>
</Document>
