# A stand-in for Windows's Hyper-V module, with only the documented parameters,
# properties and surprises. Each VM is a file in $env:HYPERV_STAND_IN/vms.
$root = $env:HYPERV_STAND_IN

enum State { Other = 1; Running = 2; Off = 3; Stopping = 4; Saved = 6; Paused = 9; Starting = 10; Reset = 11
    OffCritical = 32786; PausedCritical = 32789 }
enum OnOff { On = 0; Off = 1 }
enum CheckpointType { Disabled = 2; Production = 3; ProductionOnly = 4; Standard = 5 }
enum StartAction { Nothing = 2; StartIfRunning = 3; Start = 4 }
enum StopAction { TurnOff = 2; Save = 3; ShutDown = 4 }
enum ControllerType { IDE = 0; SCSI = 1 }
$enums = @{
    State = [State]; SecureBoot = [OnOff]; CheckpointType = [CheckpointType]
    AutomaticStartAction = [StartAction]; AutomaticStopAction = [StopAction]; ControllerType = [ControllerType]
}

function Test-Quirk($name) { [IO.File]::Exists("$root/quirks/$name") }

$serviceIds = '6C09BB55-D683-4DA0-8931-C9BF705F6480', '84EAAE65-2F2E-45F5-9BB5-0E857DC8EB47', '2A34B1C2-FD73-4043-8A5B-DD2159BC743F',
    '9F8233AC-BE49-4C79-8EE3-E7E1985B2077', '2497F4DE-E9FA-4204-80E4-4B75C46419C0', '5CED1297-4598-4915-A5FC-AD21BB4D02A4'
$serviceNames = 'Guest Service Interface', 'Heartbeat', 'Key-Value Pair Exchange', 'Shutdown', 'Time Synchronization', 'VSS'
$failed = 'The operation failed.'
if (Test-Quirk turkish) {
    [cultureinfo]::CurrentCulture = 'tr-TR' # in which I is not the capital of i
    $serviceNames = 'Konuk Hizmeti Arabirimi', 'Sinyal', 'Anahtar-Değer Çifti Değişimi', 'Kapat', 'Zaman Eşitleme', 'VSS'
    $failed = 'İşlem başarısız oldu.'
}

$null = New-PSDrive -Name HKLM -PSProvider FileSystem -Root "$root/registry" -Scope Global

# Logs a call, and fails it if it should. As with the real cmdlets, that stops
# only a caller that asked to be stopped.
function Enter-Call($name) {
    [IO.File]::AppendAllText("$root/calls", "$name`n")
    $once = Test-Quirk "fail-once-$name"
    if ($once) { [IO.File]::Delete("$root/quirks/fail-once-$name") }
    if (-not ($once -or (Test-Quirk "fail-$name"))) { return $true }
    Write-Error -Message $failed -CategoryActivity $name
    $false
}

function Read-State($id) { ConvertFrom-Json -AsHashtable ([IO.File]::ReadAllText("$root/vms/$id")) }

# Until eventing is disabled, readers answer from a cache that events keep up
# to date. These events never arrive, so it has only this session's own changes.
$cache = @{}
function Read-Cached($id) { if ($cache -and $cache["$id"]) { $cache["$id"] } else { Read-State $id } }

function Disable-VMEventing([Parameter(Mandatory)][switch]$Force) { if (Enter-Call Disable-VMEventing) { $script:cache = $null } }

function Write-State($s) {
    if ($null -ne $cache) { $cache[$s.VM.Id] = $s }
    $draft = "$root/draft-$PID"
    [IO.File]::WriteAllText($draft, (ConvertTo-Json $s -Depth 8 -EnumsAsStrings))
    [IO.File]::Move($draft, "$root/vms/$($s.VM.Id)", $true)
}

function Edit-State($name, $vm, [scriptblock]$edit) {
    if (Enter-Call $name) {
        $s = Read-State $vm.Id
        & $edit
        Write-State $s
    }
}

function Out-Object($value) {
    if ($value -is [array]) { return $value | ForEach-Object { Out-Object $_ } }
    if ($value -isnot [Collections.IDictionary]) { return $value }
    $object = [ordered]@{}
    foreach ($key in $value.Keys) {
        $item = $value[$key]
        if ($null -ne $item -and $enums[$key]) { $item = $item -as $enums[$key] }
        elseif ($item -is [array]) { $item = @(Out-Object $item) }
        elseif ($item -is [Collections.IDictionary]) { $item = Out-Object $item }
        elseif ($key -ceq 'Id' -and $item -as [guid]) { $item = [guid]$item }
        $object[$key] = $item
    }
    [pscustomobject]$object
}

$readers = 'Firmware', 'Processor', 'Security', 'HardDiskDrive', 'IntegrationService',
    'NetworkAdapter', 'DvdDrive', 'Snapshot', 'GpuPartitionAdapter', 'AssignableDevice', 'FibreChannelHba'
foreach ($part in $readers) {
    Set-Item "function:Get-VM$part" {
        param([Parameter(Mandatory)]$VM)
        $name = $MyInvocation.MyCommand.Name
        if (Enter-Call $name) { Out-Object (Read-Cached $VM.Id)[$name.Substring(6)] }
    }
}

function Get-VMComPort([Parameter(Mandatory)]$VM, [ValidateRange(1, 2)][int]$Number) {
    if (Enter-Call Get-VMComPort) { Out-Object (Read-Cached $VM.Id)["COM$Number"] }
}

function Get-VM([Parameter()][guid]$Id) {
    if (-not (Enter-Call Get-VM)) { return }
    if ($PSBoundParameters.ContainsKey('Id')) {
        if ([IO.File]::Exists("$root/vms/$Id")) { Out-Object (Read-Cached $Id).VM } else { Write-Error $failed }
        return
    }
    if (Test-Quirk unlistable) { return Write-Error $failed }
    foreach ($path in [IO.Directory]::GetFiles("$root/vms")) { Out-Object (Read-Cached ([IO.Path]::GetFileName($path))).VM }
}

function New-VM([Parameter(Mandatory)][string]$Name, [int16]$Generation = 1, [int64]$MemoryStartupBytes, [switch]$NoVHD, [string]$Path) {
    if (-not (Enter-Call New-VM)) { return }
    if ($MemoryStartupBytes % 2MB) { return Write-Error $failed }
    $id = [string][guid]::NewGuid()
    $null = [IO.Directory]::CreateDirectory("$Path/$Name/Virtual Machines") # which Remove-VM leaves
    $s = @{
        VM = @{
            Id = $id; Name = $Name; Notes = ''; Path = "$Path/$Name"; State = 'Off'; Generation = $Generation; ProcessorCount = 1
            MemoryStartup = $MemoryStartupBytes; DynamicMemoryEnabled = $true; CheckpointType = 'Standard'
            AutomaticCheckpointsEnabled = $true; AutomaticStartAction = 'StartIfRunning'; AutomaticStopAction = 'Save'
            EnhancedSessionTransportType = 'VMBus'
        }
        Firmware = @{ SecureBoot = 'On'; SecureBootTemplate = 'MicrosoftWindows'; BootOrder = @(@{ BootType = 'Network'; Device = @{} }) }
        Processor = @{ ExposeVirtualizationExtensions = $false }
        Security = @{ TpmEnabled = $false }
        COM1 = @{ Path = '' }; COM2 = @{ Path = '' }
        IntegrationService = @(0..5 | ForEach-Object {
            @{ Id = "Microsoft:$($id.ToUpperInvariant())\$($serviceIds[$_])"; Name = $serviceNames[$_]; Enabled = $_ -gt 0 }
        })
        NetworkAdapter = @(@{})
        HardDiskDrive = @(); DvdDrive = @(); Snapshot = @(); GpuPartitionAdapter = @(); AssignableDevice = @(); FibreChannelHba = @()
    }
    Write-State $s
    if (Test-Quirk half-made) { return Write-Error $failed }
    Out-Object $s.VM
}

function Set-VM([Parameter(Mandatory)]$VM, [int64]$ProcessorCount, [switch]$StaticMemory, [bool]$AutomaticCheckpointsEnabled,
    [CheckpointType]$CheckpointType, [StartAction]$AutomaticStartAction, [StopAction]$AutomaticStopAction, [string]$Notes) {
    $given = $PSBoundParameters
    Edit-State Set-VM $VM {
        foreach ($key in $given.Keys) { if ($s.VM.ContainsKey($key)) { $s.VM[$key] = $given[$key] } }
        if ($StaticMemory) { $s.VM.DynamicMemoryEnabled = $false }
    }
}
if (Test-Quirk old) { function Set-VM([Parameter(Mandatory)]$VM, [int64]$ProcessorCount) {} }

function Set-VMProcessor([Parameter(Mandatory)]$VM, [bool]$ExposeVirtualizationExtensions) {
    Edit-State Set-VMProcessor $VM { $s.Processor.ExposeVirtualizationExtensions = $ExposeVirtualizationExtensions }
}

function Remove-VMNetworkAdapter([Parameter(Mandatory)]$VM) { Edit-State Remove-VMNetworkAdapter $VM { $s.NetworkAdapter = @() } }

function Disable-VMConsoleSupport([Parameter(Mandatory)]$VM) { Edit-State Disable-VMConsoleSupport $VM {} }

function Disable-VMIntegrationService([Parameter(Mandatory)][object[]]$VMIntegrationService) {
    Edit-State Disable-VMIntegrationService @{ Id = [guid]$VMIntegrationService[0].Id.Substring(10, 36) } {
        foreach ($service in $s.IntegrationService) { if ($service.Id -in $VMIntegrationService.Id) { $service.Enabled = $false } }
    }
}

function Add-VMHardDiskDrive([Parameter(Mandatory)]$VM, [ControllerType]$ControllerType, [int]$ControllerNumber,
    [ValidateRange(0, 63)][int]$ControllerLocation, [string]$Path, [switch]$Passthru) {
    if (-not $Path.EndsWith('.vhdx') -or -not [IO.File]::Exists($Path)) { return Write-Error $failed }
    Edit-State Add-VMHardDiskDrive $VM {
        $drive = @{
            Path = $Path; ControllerType = $ControllerType; ControllerNumber = $ControllerNumber
            ControllerLocation = $ControllerLocation; DiskNumber = $null
        }
        $s.HardDiskDrive += $drive
        $s.Firmware.BootOrder += @{ BootType = 'Drive'; Device = @{ Path = $Path } }
        if ($Passthru) { Out-Object $drive }
    }
}

function Set-VMFirmware([Parameter(Mandatory)]$VM, [OnOff]$EnableSecureBoot, [object[]]$BootOrder) {
    Edit-State Set-VMFirmware $VM {
        $s.Firmware.SecureBoot = $EnableSecureBoot
        $s.Firmware.BootOrder = @($BootOrder | ForEach-Object { @{ BootType = 'Drive'; Device = @{ Path = $_.Path } } })
    }
}

function Start-VM([Parameter(Mandatory)]$VM) {
    Edit-State Start-VM $VM {
        if ($s.VM.AutomaticCheckpointsEnabled -or (Test-Quirk checkpoints-anyway)) {
            $s.Snapshot += @{}
            foreach ($drive in $s.HardDiskDrive) { $drive.Path = $drive.Path -replace '\.vhdx$', '_1.avhdx' }
        }
        $s.VM.State = 'Running'
    }
}

# Without -TurnOff it asks the guest, which need not agree.
function Stop-VM([Parameter(Mandatory)]$VM, [switch]$TurnOff, [switch]$Force) {
    Edit-State Stop-VM $VM { if ($TurnOff -and $Force -and $s.VM.State -ne 'OffCritical') { $s.VM.State = 'Off' } }
}

function Remove-VM([Parameter(Mandatory)]$VM, [switch]$Force) {
    if (-not (Enter-Call Remove-VM)) { return }
    if (-not $Force -or (Read-State $VM.Id).VM.State -notlike 'Off*') { return Write-Error $failed }
    [IO.File]::Delete("$root/vms/$($VM.Id)")
}

Export-ModuleMember -Function *-VM*
